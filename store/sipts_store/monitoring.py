"""Browsing the flagged inputs, by time and by attack."""

from dataclasses import dataclass

from sqlalchemy import BigInteger, ColumnElement, cast, func, select

from sipts_store.database import Database, storable
from sipts_store.events import EVENTS, Event
from sipts_store.tables import events


@dataclass(frozen=True)
class Bucket:
    start: float
    end: float
    attack: str | None
    count: int


class Monitoring:
    def __init__(self, db: Database) -> None:
        self._db = db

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

    def page(self, since: float, attack: str | None, limit: int, offset: int = 0) -> list[Event]:
        """Newest first."""
        query = EVENTS.where(_matching(since, attack))
        with self._db.read() as connection:
            rows = connection.execute(query.order_by(events.c.time.desc(), events.c.id).limit(limit).offset(offset))
            return [Event(*row) for row in rows]


def _matching(since: float, attack: str | None, time: ColumnElement[float] = events.c.time) -> ColumnElement[bool]:
    recent = time >= since
    return recent if attack is None else recent & (events.c.attack == storable(attack))
