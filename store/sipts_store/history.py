"""Browsing what all jobs have found. A page of rows costs the same however many there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, case, func, select, union

from sipts_store.database import Database, storable
from sipts_store.tables import evaluations, generations, job_attacks, jobs, populations

Order = Literal["validation", "newest finalists", "newest"]
"""Only finalists have a validation F1, so the first two list nothing else."""


@dataclass(frozen=True)
class Query:
    order: Order = "validation"
    dataset: int | None = None
    """As the clean set or as the attack."""
    attack: str | None = None
    filter: str | None = None
    job: int | None = None
    sequence: str | None = None


@dataclass(frozen=True)
class Evaluation:
    job: int
    sequence: str
    attack: str
    fitness: float
    validation_f1: float | None
    test_f1: float | None
    """That of the job's whole SIPTS, beside the attack's fittest sequence."""
    found: int | None
    """For a finalist: how many of the repeats submitted with its job had it as a finalist too."""
    runs: int | None
    """How many of those repeats have finished."""


@dataclass(frozen=True)
class Individual:
    sequence: str
    fitness: float
    measures: dict[str, float]
    validation_f1: float | None


class History:
    def __init__(self, db: Database) -> None:
        self._db = db

    def evaluations(self, query: Query, limit: int, offset: int = 0) -> Iterator[Evaluation]:
        """Streamed, so that an export can ask for all."""
        chosen = select(evaluations).where(*_conditions(query)).order_by(*_order(evaluations.c, query.order))
        c = chosen.limit(limit).offset(offset).subquery().c
        rows = select(c.job_id, c.sequence, c.attack, c.fitness, c.validation_f1, c.test_f1, *_repeats(c))
        with self._db.read() as connection:
            for row in connection.execute(rows.order_by(*_order(c, query.order)).execution_options(yield_per=2000)):
                yield Evaluation(*row)

    def attacks(self) -> list[str]:
        with self._db.read() as connection:
            return list(connection.scalars(select(job_attacks.c.attack).distinct().order_by(job_attacks.c.attack)))

    def population(self, job: int, generation: int, attack: str) -> list[Individual]:
        """Fittest first."""
        members = select(populations.c.sequences).filter_by(job_id=job, generation=generation, attack=attack)
        c = evaluations.c
        with self._db.read() as connection:
            sequences = connection.scalar(members) or []
            which = c.job_id == job, c.attack == attack, c.sequence.in_(sequences)
            rows = connection.execute(select(c.sequence, c.fitness, c.measures, c.validation_f1).where(*which))
            known = {row.sequence: Individual(*row) for row in rows}
        return sorted((known[sequence] for sequence in sequences), key=lambda individual: -individual.fitness)

    def pace(self, job: int) -> float | None:
        """The mean seconds of a job's last few generations."""
        last = select(generations.c.seconds).filter_by(job_id=job).order_by(generations.c.number.desc()).limit(5)
        with self._db.read() as connection:
            return connection.scalar(select(func.avg(last.subquery().c.seconds)))


def _order(c: Any, order: Order) -> list[ColumnElement[Any]]:
    """Each follows an index."""
    keys = {
        "validation": (c.validation_f1, c.job_id, c.sequence, c.attack),
        "newest finalists": (c.job_id, c.validation_f1, c.sequence, c.attack),
        "newest": (c.job_id, c.attack, c.fitness, c.sequence),
    }
    return [key.desc() for key in keys[order]]


def _conditions(query: Query) -> Iterator[ColumnElement[bool]]:
    c = evaluations.c
    # Going job by job skips the jobs that cannot match, but to rank them all it would have to sort every finalist.
    job_id = c.job_id + 0 if query.order == "validation" else c.job_id
    if query.order != "newest":
        yield c.validation_f1.is_not(None)
    if query.job is not None:
        yield c.job_id == query.job
    if query.sequence is not None:
        yield c.sequence == storable(query.sequence)
    if query.attack is not None:
        yield c.attack == storable(query.attack)
        if query.order != "validation" and query.job is None:
            yield job_id.in_(select(job_attacks.c.job_id).filter_by(attack=storable(query.attack)))
    if query.filter is not None:
        words = " " + func.replace(c.sequence, ":", " ", type_=c.sequence.type) + " "
        yield words.contains(f" {query.filter} ", autoescape=True)
    if query.dataset is not None:
        as_clean = select(jobs.c.id).filter_by(clean_id=query.dataset)
        as_attack = select(job_attacks.c.job_id).filter_by(dataset_id=query.dataset)
        yield job_id.in_(union(as_clean, as_attack))
        this_attack = as_attack.where(job_attacks.c.job_id == c.job_id, job_attacks.c.attack == c.attack)
        yield (c.job_id + 0).in_(as_clean) | this_attack.exists()


def _repeats(row: Any) -> list[ColumnElement[Any]]:
    own, other, same = jobs.alias(), jobs.alias(), evaluations.alias()
    runs: Select[Any] = (
        select(func.count())
        .select_from(own.join(other, other.c.batch == own.c.batch))
        .where(own.c.id == row.job_id, other.c.mean_f1.is_not(None))  # Only a finished job has one.
    )
    finalist = select(same.c.validation_f1).where(
        same.c.job_id == other.c.id, same.c.sequence == row.sequence, same.c.attack == row.attack
    )
    found = runs.where(finalist.correlate_except(same).scalar_subquery().is_not(None))
    return [case((row.validation_f1.is_not(None), count.scalar_subquery())) for count in (found, runs)]
