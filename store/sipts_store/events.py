"""Flagged inputs, kept within a bound, and browsed by time and by attack."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, func, insert, select

from sipts_store.database import Database, storable
from sipts_store.errors import NotFound
from sipts_store.retention import LOCK, Retention, drop_excess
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
    """An image file, or nothing if there was no room for it."""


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
    """That of its image, or 0 if that is no longer kept."""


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
        """Store these, and drop what is beyond the bounds. With none to add, it only drops."""
        keep = retention or Retention()
        rows = [
            vars(one)
            | {"source": storable(one.source[:MAX_SOURCE]), "model": storable(one.model), "size": len(one.image)}
            | {"attack": one.attack and storable(one.attack)}
            for one in flagged
        ]
        try:
            if rows:
                with self._db.write(LOCK) as connection:
                    connection.execute(insert(events), rows)
        finally:  # On a full disk, this is what makes room.
            drop_excess(self._db, keep)

    def attacks(self) -> list[str]:
        c = events.c
        with self._db.read() as connection:
            return list(connection.scalars(select(c.attack).where(c.attack.is_not(None)).distinct().order_by(c.attack)))

    def buckets(self, since: float, seconds: int, attack: str | None = None) -> list[Bucket]:
        """How many inputs were taken for each attack in each span of so many seconds."""
        span = self._db.whole_part(events.c.time / seconds).label("span")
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
            if not (image := connection.scalar(select(events.c.image).where(events.c.id == id))):
                raise NotFound(f"The image of flagged input {id} is no longer kept.")
        return image


def _matching(since: float, attack: str | None, time: ColumnElement[float] = events.c.time) -> ColumnElement[bool]:
    recent = time >= since
    return recent if attack is None else recent & (events.c.attack == storable(attack))
