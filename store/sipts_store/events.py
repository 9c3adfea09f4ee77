"""Flagged inputs, kept within a bound, and browsed by time and by attack."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from sqlalchemy import BigInteger, ColumnElement, cast, delete, func, insert, select

from sipts_store.database import Database, storable
from sipts_store.errors import NotFound
from sipts_store.tables import events

MAX_SOURCE = 1000


@dataclass(frozen=True)
class Flagged:
    """An input to store."""

    time: float
    source: str
    score: float
    attack: str | None
    model: str
    """A published name, or the name of a SIPTS file, which has no version."""
    version: int | None
    image: bytes


@dataclass(frozen=True)
class Event:
    """A stored input, without its image."""

    id: int
    time: float
    source: str
    score: float
    attack: str | None
    model: str
    version: int | None
    size: int


@dataclass(frozen=True)
class Retention:
    count: int = 10_000
    bytes: int = 1 << 30
    seconds: float = 30 * 86400


@dataclass(frozen=True)
class Bucket:
    start: float
    end: float
    attack: str | None
    count: int


class Events:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, flagged: Sequence[Flagged], retention: Retention | None = None) -> None:
        """Store these and drop the oldest beyond the bound, in one transaction. With none to add, it only drops."""
        keep, c = retention or Retention(), events.c
        rows = [
            vars(one)
            | {"source": storable(one.source[:MAX_SOURCE]), "model": storable(one.model), "size": len(one.image)}
            | {"attack": one.attack and storable(one.attack)}
            for one in flagged
        ]
        newest_first = c.id.desc()
        running = select(
            c.id,
            func.row_number().over(order_by=newest_first).label("rank"),
            func.sum(c.size).over(order_by=newest_first).label("bytes"),
        ).subquery()
        beyond = select(func.max(running.c.id)).where((running.c.rank > keep.count) | (running.c.bytes > keep.bytes))
        with self._db.write(lock="events") as connection:
            if rows:
                connection.execute(insert(events), rows)
            connection.execute(
                delete(events).where(c.time < connection.execute(select(self._db.now)).scalar_one() - keep.seconds)
            )
            count, size = connection.execute(select(func.count(), func.coalesce(func.sum(c.size), 0))).one()
            if count > keep.count or size > keep.bytes:
                connection.execute(delete(events).where(c.id <= beyond.scalar_subquery()))

    def attacks(self) -> list[str]:
        c = events.c
        with self._db.read() as connection:
            return list(connection.scalars(select(c.attack).where(c.attack.is_not(None)).distinct().order_by(c.attack)))

    def buckets(self, since: float, seconds: int, attack: str | None = None) -> list[Bucket]:
        """How many inputs were taken for each attack in each span of so many seconds."""
        spans = events.c.time / seconds
        # SQLite's cast truncates and it may have no floor; PostgreSQL's cast rounds.
        span = cast(spans if self._db.is_sqlite else func.floor(spans), BigInteger).label("span")
        # With the index on time ruled out, the one on attack and time serves alone, and no row is read.
        rows = select(span, events.c.attack).where(_matching(since, attack, events.c.time + 0)).subquery()
        counts = select(rows, func.count()).group_by(*rows.c).order_by(*rows.c)
        with self._db.read() as connection:
            return [
                Bucket(n * seconds, (n + 1) * seconds, name, count) for n, name, count in connection.execute(counts)
            ]

    def page(self, since: float = 0, attack: str | None = None, limit: int = 50, offset: int = 0) -> list[Event]:
        """Newest first."""
        query = select(*(events.c[field.name] for field in fields(Event))).where(_matching(since, attack))
        with self._db.read() as connection:
            rows = connection.execute(query.order_by(events.c.time.desc(), events.c.id).limit(limit).offset(offset))
            return [Event(*row) for row in rows]

    def count(self) -> int:
        with self._db.read() as connection:
            return connection.execute(select(func.count()).select_from(events)).scalar_one()

    def image(self, id: int) -> bytes:
        with self._db.read() as connection:
            if (image := connection.scalar(select(events.c.image).where(events.c.id == id))) is None:
                raise NotFound(f"Flagged input {id} is no longer kept.")
        return image


def _matching(since: float, attack: str | None, time: ColumnElement[float] = events.c.time) -> ColumnElement[bool]:
    recent = time >= since
    return recent if attack is None else recent & (events.c.attack == storable(attack))
