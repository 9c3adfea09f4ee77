"""Jobs, as users see and steer them. What an orchestrator writes is in leases.py and work.py."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, func, insert, select, true, update

from sipts.engine.plan import Plan
from sipts.engine.plan_versions import read_plan
from sipts.errors import SiptsError
from sipts.settings import Settings
from sipts_store.blobs import Draft
from sipts_store.database import Database
from sipts_store.deleting import in_one_step
from sipts_store.errors import NotFound
from sipts_store.garbage import BLOBS_LOCK, collect_garbage
from sipts_store.leases import LEASE_SECONDS
from sipts_store.tables import datasets, job_attacks, jobs, plans

State = Literal["queued", "running", "done", "failed", "cancelled"]
ACTIVE: tuple[State, ...] = ("queued", "running")


@dataclass(frozen=True)
class Job:
    id: int
    batch: int
    """The first of the repeats that were submitted together."""
    state: State | Literal["deleting"]
    abandoned: bool
    """Whether it is running in name only, as its orchestrator has died or stalled."""
    stage: str | None
    done: int
    total: int
    note: str | None
    error: str | None
    created: float
    started: float | None
    finished: float | None
    evaluations: int
    mean_f1: float | None
    better_than_chance: bool | None
    settings: Settings
    clean_id: int
    attacks: dict[str, int]
    """Each attack's dataset."""

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def status(self) -> str:
        return "interrupted" if self.abandoned else self.state


_COLUMNS = [jobs.c[field.name] for field in fields(Job) if field.name in jobs.c]


class Jobs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(
        self,
        clean: int,
        attacks: Mapping[str, int],
        plan: Plan,
        draft: Draft,
        repeats: Sequence[Settings],
        reserved: bool = False,
    ) -> list[int]:
        """Queue a job for each of `repeats`. A reserved job is left for a moment to the caller, who means to run it."""
        with self._db.write(BLOBS_LOCK) as connection:
            wanted = {clean, *attacks.values()}
            if gone := wanted - set(connection.scalars(select(datasets.c.id).where(datasets.c.id.in_(wanted)))):
                raise NotFound(f"Dataset {min(gone)} has been deleted.")
            draft.keep(connection)
            connection.execute(insert(plans).values(id=draft.id, content=plan.model_dump_json()))
            queued = (
                insert(jobs)
                .returning(jobs.c.id)
                .values(
                    plan_id=draft.id,
                    clean_id=clean,
                    state="queued",
                    created=self._db.now,
                    lease_until=self._db.now + LEASE_SECONDS if reserved else 0,
                )
            )
            ids = [connection.execute(queued, {"settings": s.model_dump(mode="json")}).scalar_one() for s in repeats]
            connection.execute(update(jobs).where(jobs.c.plan_id == draft.id).values(batch=ids[0]))
            rows = [
                {"job_id": id, "position": position, "attack": attack, "dataset_id": dataset}
                for id in ids
                for position, (attack, dataset) in enumerate(attacks.items())
            ]
            connection.execute(insert(job_attacks), rows)
        return ids

    def get(self, id: int) -> Job:
        if found := 0 < id < 2**31 and self._select(jobs.c.id == id):
            return found[0]
        raise _no_job(id)

    def page(self, limit: int = 50, offset: int = 0, state: State | None = None) -> list[Job]:
        """Newest first."""
        return self._select(jobs.c.state == state if state else true(), limit, offset)

    def counts(self) -> dict[State, int]:
        with self._db.read() as connection:
            return dict(connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state)).all())

    def plan(self, id: int) -> Plan:
        with self._db.read() as connection:
            content = connection.scalar(select(plans.c.content).join(jobs).where(jobs.c.id == id))
        if content is None:
            raise _no_job(id)
        return read_plan(content, self.get(id).settings.method)

    def cancel(self, id: int) -> None:
        """Its orchestrator can write nothing from now on, and stops when it notices."""
        self._move(id, ACTIVE, "cancelled", finished=self._db.now)

    def requeue(self, id: int, reserved: bool = False) -> None:
        """Let a cancelled or failed job go on from its last generation. One that is active needs nothing."""
        if not self.get(id).active:
            lease_until = self._db.now + LEASE_SECONDS if reserved else 0
            self._move(id, ("cancelled", "failed"), "queued", finished=None, error=None, lease_until=lease_until)

    def delete(self, id: int) -> None:
        """With all that it found. Published models stay."""
        self.get(id)
        idle = (jobs.c.state != "running") | (jobs.c.lease_until < self._db.now)

        def mark(connection: Connection) -> None:
            marking = update(jobs).where(jobs.c.id == id, idle).values(state="deleting", note=None, mean_f1=None)
            if not connection.execute(marking).rowcount:
                raise SiptsError(f"Job {id} is running; cancel it first.")

        in_one_step(self._db, BLOBS_LOCK, mark)
        collect_garbage(self._db)

    def _move(self, id: int, sources: Sequence[State], state: State, **values: Any) -> None:
        self.get(id)
        change = update(jobs).where(jobs.c.id == id, jobs.c.state.in_(sources)).values(state=state, note=None, **values)
        with self._db.write() as connection:
            moved = connection.execute(change).rowcount
        if not moved:
            raise SiptsError(f"Job {id} is {self.get(id).state}, so it cannot be {state}.")

    def _select(self, which: ColumnElement[bool], limit: int = 1, offset: int = 0) -> list[Job]:
        abandoned = ((jobs.c.state == "running") & (jobs.c.lease_until < self._db.now)).label("abandoned")
        chosen = (
            select(*_COLUMNS, abandoned).where(which).order_by(jobs.c.id.desc()).limit(limit).offset(offset).subquery()
        )
        query = (
            select(chosen, job_attacks.c.attack, job_attacks.c.dataset_id)
            .join(job_attacks, job_attacks.c.job_id == chosen.c.id)
            .order_by(chosen.c.id.desc(), job_attacks.c.position)
        )
        found: dict[int, Job] = {}
        with self._db.read() as connection:
            for row in connection.execute(query).mappings():
                if row["id"] not in found:
                    values = {column.name: row[column.name] for column in chosen.c if column.name != "settings"}
                    found[row["id"]] = Job(**values, settings=Settings.of(**row["settings"]), attacks={})
                found[row["id"]].attacks[row["attack"]] = row["dataset_id"]
        return list(found.values())


def _no_job(id: int) -> NotFound:
    return NotFound(f"There is no job {id}; see `sipts jobs list`.")
