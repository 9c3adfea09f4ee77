"""Deleting any amount in short transactions, so that it needs little free space and others can write meanwhile."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, RowMapping, Table, bindparam, delete, select

from sipts.errors import SiptsError
from sipts_store.database import Database
from sipts_store.errors import DiskFull

STEP_ROWS = 2000
STEP_PAGES = 256

Step = Callable[[Connection, int], int]
"""Deletes at most so many things, and says how many. Fewer means that it is done."""


def in_steps(db: Database, lock: str | None, step: Step, most: int) -> int:
    """Repeat a step until it is done, and give the total. On a full disk, steps shrink and use the reserve."""
    total, reserve_used = 0, False
    try:
        while True:
            try:
                with db.write(lock) as connection:
                    began = time.monotonic()
                    deleted = step(connection, most)
            except DiskFull:
                freed = db.reserve is not None and db.reserve.give_up()
                if not freed and most == 1:
                    raise
                most, reserve_used = max(most // 4, 1), reserve_used or freed
                continue
            total += deleted
            if deleted < most:
                return total
            db.let_others_in(time.monotonic() - began)
    finally:
        if db.reserve and reserve_used:
            db.reserve.keep()


def in_one_step(db: Database, lock: str | None, change: Callable[[Connection], object]) -> None:
    """A small change on the way to a deletion, which must work on a full disk too."""

    def step(connection: Connection, _: int) -> int:
        change(connection)
        return 0

    in_steps(db, lock, step, 1)


def delete_rows(db: Database, lock: str | None, table: Table, which: ColumnElement[bool]) -> int:
    return in_steps(db, lock, lambda connection, most: len(delete_some(connection, table, which, most)), STEP_ROWS)


def delete_some(connection: Connection, table: Table, which: ColumnElement[bool], most: int) -> Sequence[RowMapping]:
    """Gives the keys of the rows that it deleted. SQLite would use only part of an index for a list of such keys."""
    if keys := connection.execute(select(*table.primary_key).where(which).limit(most)).mappings().all():
        each = delete(table).where(*(column == bindparam(column.name) for column in table.primary_key))
        connection.execute(each, [dict(key) for key in keys])
    return keys


def give_back_space(db: Database, table: Table) -> None:
    """Return to the disk what deleting from a table has freed. PostgreSQL can return only the table's end."""
    if db.reserve:
        in_steps(db, None, _drop_free_pages, STEP_PAGES)
        db.reserve.keep()
    else:
        with suppress(SiptsError):  # Its own vacuum comes later.
            db.outside_transaction(f"VACUUM (SKIP_LOCKED) {table.name}")


def _drop_free_pages(connection: Connection, most: int) -> int:
    count = min(connection.exec_driver_sql("PRAGMA freelist_count").scalar_one(), most)
    if not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar_one():  # A file that sipts did not set up.
        return 0
    for _ in range(count):  # Python's driver ends this pragma after its first page, whatever number it is given.
        connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
    return count
