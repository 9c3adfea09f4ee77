"""Checking and upgrading the schema. Alembic is slow to import, so only a database that must change loads it."""

from contextlib import suppress

from sqlalchemy import Connection, inspect, text

from sipts.errors import SiptsError
from sipts_migrations import REVISIONS, VERSION_TABLE, migrate
from sipts_store.database import Database

INCREMENTAL = 2
"""How SQLite reports that kind of auto_vacuum."""


def prepare(db: Database) -> None:
    """Set up an empty database, and refuse one of another version."""
    with db.read() as connection:
        revision = _revision(db, connection)
    if revision is None:
        upgrade(db)
    elif revision != REVISIONS[-1]:
        raise SiptsError(f"The database at {db.location} is from an older sipts; run `sipts db upgrade`.")
    else:
        _choose_file_format(db)


def upgrade(db: Database) -> str | None:
    """Bring the schema up to date in one transaction, and return the revision that it had."""
    with db.read() as connection:
        _revision(db, connection)  # A newer database is refused before anything changes.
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
    """Settings that stay with SQLite's file. The size of its pages can be set only before anything is written."""
    if not db.reserve:
        return
    # An older file that is in use, read-only or on a full disk works as it is, and is changed on a later opening.
    with suppress(SiptsError):
        # WAL shares memory among processes, so it corrupts a file that two machines open, as in a home on NFS.
        db.outside_transaction("PRAGMA journal_mode = DELETE")
        if _vacuuming(db) != INCREMENTAL:
            # Large pages make images cheaper to store, and vacuuming lets the file shrink a step at a time.
            db.outside_transaction("PRAGMA page_size = 32768", "PRAGMA auto_vacuum = INCREMENTAL")
    db.reserve.keep()


def _vacuuming(db: Database) -> int:
    with db.read() as connection:
        return connection.exec_driver_sql("PRAGMA auto_vacuum").scalar_one()
