"""Checking and upgrading the schema. Alembic is slow to import, so only a database that must change loads it."""

import time

from sqlalchemy import Connection, inspect, text

from sipts.errors import SiptsError
from sipts_migrations import REVISIONS, VERSION_TABLE, migrate
from sipts_store.database import Database
from sipts_store.errors import Outage


def prepare(db: Database) -> None:
    """Set up an empty database, and refuse one of another version."""
    with db.read() as connection:
        revision = _revision(db, connection)
    if revision is None:
        upgrade(db)
    elif revision != REVISIONS[-1]:
        raise SiptsError(f"The database at {db.location} is from an older sipts; run `sipts db upgrade`.")


def upgrade(db: Database) -> str | None:
    """Bring the schema up to date in one transaction, and return the revision that it had."""
    with db.read() as connection:
        empty = _revision(db, connection) is None
    if empty:
        _choose_file_format(db)
    with db.write(lock="schema") as connection:
        revision = _revision(db, connection)  # Another process may have won the race.
        if revision != REVISIONS[-1]:
            migrate(connection)
    return revision


def _revision(db: Database, connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision is not None and revision not in REVISIONS:
        raise SiptsError(f"The database at {db.location} is from a newer sipts, and was left untouched; upgrade sipts.")
    return revision


def _choose_file_format(db: Database) -> None:
    """Settings that stay with the file, and must come before anything is written to it.

    Large pages make images cheaper to store, and vacuuming lets the file shrink.
    """
    for attempts_left in reversed(range(100)):
        try:
            return db.pragma("page_size = 32768", "auto_vacuum = FULL", "journal_mode = WAL")
        except Outage:  # SQLite does not wait for a lock where waiting could deadlock, as when two switch at once.
            if not attempts_left:
                raise
            time.sleep(0.05)
