"""Browsing what all jobs have found. A page of rows costs the same however many there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, Select, case, desc, func, select, tuple_

from sipts_store.database import Database, storable
from sipts_store.tables import evaluations, generations, job_attacks, job_filters, jobs, populations

Order = Literal["validation", "newest finalists", "newest"]
"""Only finalists have a validation F1, so the first two list nothing else."""

PART_ROWS = 5000
FEW_TO_SORT = 60
"""Up to so many pairs of a job and an attack, sorting their finalists beats looking for them among all the ranked."""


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
        """Fetched a part at a time, so that an export can ask for all and still keep no writer waiting."""
        after: list[ColumnElement[bool]] = []
        for start in range(0, limit, PART_ROWS):
            part = self._part(query, after, min(limit - start, PART_ROWS), 0 if after else offset)
            yield from (Evaluation(*row) for row in part)
            if len(part) < PART_ROWS:
                return
            keys = _keys(evaluations.c, query.order)
            after = [tuple_(*keys) < tuple_(*(part[-1]._mapping[key.name] for key in keys))]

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

    def _part(self, query: Query, after: list[ColumnElement[bool]], limit: int, offset: int) -> Sequence[Any]:
        with self._db.read() as connection:
            matching = select(evaluations).where(*after, *_conditions(query), *_within_scope(connection, query))
            c = (
                matching.order_by(*map(desc, _keys(evaluations.c, query.order)))
                .limit(limit)
                .offset(offset)
                .subquery()
                .c
            )
            rows = select(c.job_id, c.sequence, c.attack, c.fitness, c.validation_f1, c.test_f1, *_repeats(c))
            return connection.execute(rows.order_by(*map(desc, _keys(c, query.order)))).all()


def _keys(c: Any, order: Order) -> tuple[Any, ...]:
    """What to sort by, from the highest down. Each order follows an index, and has no ties."""
    keys = {
        "validation": (c.validation_f1, c.job_id, c.sequence, c.attack),
        "newest finalists": (c.job_id, c.validation_f1, c.sequence, c.attack),
        "newest": (c.job_id, c.attack, c.fitness, c.sequence),
    }
    return keys[order]


def _conditions(query: Query) -> Iterator[ColumnElement[bool]]:
    c = evaluations.c
    if query.order != "newest":
        yield c.validation_f1.is_not(None)
    if query.job is not None:
        yield c.job_id == query.job
    if query.sequence is not None:
        yield c.sequence == storable(query.sequence)
    if query.filter is not None:
        words = " " + func.replace(c.sequence, ":", " ", type_=c.sequence.type) + " "
        yield words.contains(f" {storable(query.filter)} ", autoescape=True)


def _within_scope(connection: Connection, query: Query) -> Iterator[ColumnElement[bool]]:
    """Keep to the jobs and attacks that can match. For a ranking, how many they are decides the best index."""
    if (query.dataset, query.attack, query.filter) == (None, None, None):
        return
    c, pair = evaluations.c, job_attacks.c
    scope = select(pair.job_id)
    if query.attack is not None:
        scope = scope.where(pair.attack == storable(query.attack))
    if query.dataset is not None:
        as_clean = select(jobs.c.id).filter_by(clean_id=query.dataset)
        scope = scope.where((pair.dataset_id == query.dataset) | pair.job_id.in_(as_clean))
    if query.filter is not None:
        scope = scope.where(pair.job_id.in_(select(job_filters.c.job_id).filter_by(filter=storable(query.filter))))
    counts: dict[str, int] = {}
    if query.order == "validation":
        counts.update(
            connection.execute(scope.with_only_columns(pair.attack, func.count()).group_by(pair.attack)).all()
        )
    # An expression in place of a column keeps the database from choosing an index by it.
    if sum(counts.values()) > FEW_TO_SORT:
        yield (c.job_id + 0).in_(scope)
        yield (c.attack if len(counts) == 1 else c.attack + "").in_(counts)
    else:
        yield c.job_id.in_(scope)
        if query.attack is not None:
            yield c.attack + "" == storable(query.attack)
    if query.dataset is not None:
        yield scope.where(pair.job_id == c.job_id, pair.attack == c.attack).exists()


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
