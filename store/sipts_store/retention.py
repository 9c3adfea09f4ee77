"""Which flagged inputs to drop. Strangers choose what is sent, so a flood must push out itself and not the history."""

from dataclasses import dataclass
from functools import partial

from sqlalchemy import ColumnElement, Connection, case, func, literal, select, update

from sipts_store.database import Database
from sipts_store.deleting import STEP_ROWS, delete_rows, give_back_space, in_steps
from sipts_store.tables import events

LOCK = "events"
HOUR = 3600
SHARE_OF_AN_HOUR = 10
"""What an hour holds beyond this fraction of a bound is dropped first, from its middle."""


@dataclass(frozen=True)
class Retention:
    count: int = 10_000
    bytes: int = 1 << 30
    """Beyond this, events lose their images and stay."""
    seconds: float = 30 * 86400


def drop_excess(db: Database, keep: Retention) -> None:
    with db.read() as connection:
        too_old = events.c.time < connection.execute(select(db.now)).scalar_one() - keep.seconds
    if delete_rows(db, LOCK, events, too_old):
        give_back_space(db, events)
    while ids := _beyond(db, keep.count, literal(1)):
        delete_rows(db, LOCK, events, events.c.id.in_(ids))
    while ids := _beyond(db, keep.bytes, events.c.size):
        in_steps(db, LOCK, partial(_drop_images, ids), STEP_ROWS)


def _drop_images(ids: list[int], connection: Connection, most: int) -> int:
    some = select(events.c.id).where(events.c.id.in_(ids), events.c.size > 0).limit(most).correlate(None)
    return connection.execute(update(events).where(events.c.id.in_(some)).values(image=b"", size=0)).rowcount


def _beyond(db: Database, bound: int, weight: ColumnElement[int]) -> list[int]:
    """The first of the events that must go for the total weight to be within the bound.

    The middles of crowded hours go first, and then the oldest. An hour's ends show how a flood began and how it goes.
    """
    c, total, end = events.c, func.sum(weight), bound // (2 * SHARE_OF_AN_HOUR)
    hour = db.whole_part(c.time / HOUR)
    so_far, in_the_hour = total.over(partition_by=hour, order_by=c.id), total.over(partition_by=hour)
    in_the_middle = (so_far > end) & (in_the_hour - so_far >= end)
    in_order = select(c.id, weight).where(weight > 0).order_by(case((in_the_middle, 0), else_=1), c.id)
    ids = []
    with db.read() as connection:
        if (excess := (connection.scalar(select(total).select_from(events)) or 0) - bound) > 0:
            for id, its_weight in connection.execute(in_order.limit(min(excess, STEP_ROWS))).all():
                if excess <= 0:
                    break
                ids.append(id)
                excess -= its_weight
    return ids
