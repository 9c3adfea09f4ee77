"""Who may write to a job. Each claim raises the job's token, and every write checks it in its own transaction."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, update

from sipts_store.database import Database, storable
from sipts_store.errors import LeaseLost
from sipts_store.tables import jobs

LEASE_SECONDS = 6.0


@dataclass(frozen=True)
class Lease:
    job: int
    token: int


@contextmanager
def fenced(db: Database, lease: Lease, **changes: Any) -> Iterator[Connection]:
    """A transaction that renews the lease, changes the job's row, and keeps that row locked until it ends."""
    held = jobs.c.id == lease.job, jobs.c.token == lease.token, jobs.c.state == "running"
    renewal = update(jobs).where(*held).values({"lease_until": db.now + LEASE_SECONDS} | changes)
    with db.write() as connection:
        if not connection.execute(renewal).rowcount:
            raise LeaseLost(f"Job {lease.job} was cancelled or taken over.")
        yield connection


class Leases:
    def __init__(self, db: Database) -> None:
        self._db = db

    def claim(self, job: int) -> Lease | None:
        """This job, if it is queued or its lease has run out."""
        expired = (jobs.c.state == "running") & (jobs.c.lease_until < self._db.now)
        return self._claim((jobs.c.id == job) & ((jobs.c.state == "queued") | expired))

    def claim_next(self, excluding: Collection[int] = ()) -> Lease | None:
        """The oldest job that no one holds."""
        free = jobs.c.state.in_(["queued", "running"]) & (jobs.c.lease_until < self._db.now)
        return self._claim(free & jobs.c.id.not_in(excluding))

    def renew(
        self, lease: Lease, stage: str | None = None, done: int = 0, total: int = 0, note: str | None = None
    ) -> None:
        progress = {"stage": stage, "done": done, "total": total} if stage else {}
        self._change(lease, note=note and storable(note), **progress)

    def release(self, lease: Lease) -> None:
        """Put the job back in the queue, so that no one has to wait for the lease to run out."""
        self._change(lease, state="queued", lease_until=0, note="interrupted")

    def fail(self, lease: Lease, error: str) -> None:
        self._change(lease, state="failed", error=storable(error), note=None, finished=self._db.now)

    def _change(self, lease: Lease, **changes: Any) -> None:
        with fenced(self._db, lease, **changes):
            pass

    def _claim(self, which: ColumnElement[bool]) -> Lease | None:
        oldest, now = select(jobs.c.id).where(which).order_by(jobs.c.id).limit(1), self._db.now
        with self._db.read() as connection:  # An idle orchestrator polls without taking SQLite's write lock.
            if connection.scalar(oldest) is None:
                return None
        with self._db.write() as connection:
            if (job := connection.scalar(oldest.with_for_update(skip_locked=True))) is None:
                return None
            claim = (
                update(jobs)
                .where(jobs.c.id == job)
                .values(
                    state="running",
                    token=jobs.c.token + 1,
                    lease_until=now + LEASE_SECONDS,
                    started=func.coalesce(jobs.c.started, now),
                    note=None,
                )
            )
            return Lease(job, connection.execute(claim.returning(jobs.c.token)).scalar_one())
