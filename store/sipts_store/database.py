"""Connections and transactions, and all that differs between SQLite and PostgreSQL."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    URL,
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Engine,
    Insert,
    Table,
    cast,
    create_engine,
    event,
    exc,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite

from sipts.errors import SiptsError
from sipts_store.disk_reserve import DiskReserve
from sipts_store.errors import DiskFull, Outage
from sipts_store.location import hide_password, servers, shown_location

SQLITE_ERRORS = {
    sqlite3.SQLITE_BUSY: Outage,
    sqlite3.SQLITE_LOCKED: Outage,
    sqlite3.SQLITE_PROTOCOL: Outage,
    sqlite3.SQLITE_FULL: DiskFull,
    sqlite3.SQLITE_IOERR: DiskFull,
}
SQLITE_SETTINGS = (
    "foreign_keys = ON",
    "synchronous = FULL",
    "secure_delete = FAST",  # Debian's default overwrites all that is deleted, and copies it to the journal first.
    "cache_spill = 500",  # Readers are shut out once a transaction writes pages, so it holds so many until it commits.
)
OLDEST_SQLITE = 3, 35
"""The first with RETURNING."""
LONGEST_POLL = 0.1
"""The seconds between SQLite's attempts to take a lock grow to this."""
READ_ONLY, PAST_A_LIMIT = "25006", "54"
"""PostgreSQL's codes. A standby gives the first until it is promoted; the second is a class that no wait cures."""
LIBPQ_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,  # Keepalives don't notice a link that is cut while data is in flight.
}
READING, WRITING = (
    # For each transaction, since a pooler such as PgBouncer lends a session to one client after another.
    # A search is replayed from its stored fitness, which needs every digit, whatever the server's default.
    f"SET LOCAL extra_float_digits = 3; SET LOCAL idle_in_transaction_session_timeout = '{idle}'"
    # A writer that freezes would keep its job's row locked against a takeover. A reader may be on a slow link.
    for idle in ("5min", "10s")
)


class Database:
    def __init__(self, url: URL) -> None:
        self._url = url
        self.location = shown_location(url)
        self.is_sqlite = url.drivername == "sqlite"
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url)
        self.reserve = DiskReserve(str(url.database)) if self.is_sqlite else None
        clock = "(julianday('now') - 2440587.5) * 86400" if self.is_sqlite else "date_part('epoch', clock_timestamp())"
        self.now = literal_column(f"({clock})", Double)
        """Seconds since 1970 on the database's clock, the only one that all machines share."""

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """On SQLite no one can commit while a query has rows left to fetch, so fetch them at once."""
        with self._connected() as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql(READING)
            yield connection

    @contextmanager
    def write(self, lock: str | None = None) -> Iterator[Connection]:
        """A transaction. Those with the same `lock` run one at a time, as all do on SQLite."""
        with self._connected() as connection, connection.begin():
            # On SQLite, a transaction that begins as a reader fails at once, without waiting, when it comes to write.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else WRITING)
            if lock and not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"sipts {lock}".encode()))))
            yield connection

    def insert_new(self, table: Table) -> Insert:
        """An insert that skips the rows that are already there."""
        return (sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)).on_conflict_do_nothing()

    def whole_part(self, positive: ColumnElement[Any]) -> ColumnElement[int]:
        # SQLite's cast truncates and it may have no floor; PostgreSQL's cast rounds.
        return cast(positive if self.is_sqlite else func.floor(positive), BigInteger)

    def outside_transaction(self, *statements: str) -> None:
        """Run statements that no transaction may hold, on one connection."""
        with self._connected() as connection:
            if not self.is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            for statement in statements:
                connection.exec_driver_sql(statement).close()

    def let_others_in(self, busy_seconds: float) -> None:
        """Call this between the steps of long work. Those who wait for SQLite only poll, and would never get a turn."""
        if self.is_sqlite:
            time.sleep(min(busy_seconds / 2, LONGEST_POLL))

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.TimeoutError:
            raise Outage(f"The database at {self.location} is unavailable: every connection is busy") from None
        except exc.DBAPIError as error:
            raise self._translated(error) from None  # The original might quote the password.

    def _translated(self, error: exc.DBAPIError) -> SiptsError:
        cause = hide_password(str(error.orig), self._url).strip().partition("\n")[0]
        if self.is_sqlite:
            outage = SQLITE_ERRORS.get(getattr(error.orig, "sqlite_errorcode", 0) & 0xFF)
        else:
            code = getattr(error.orig, "sqlstate", None) or ""
            operational = isinstance(error, exc.OperationalError | exc.InterfaceError) and code[:2] != PAST_A_LIMIT
            outage = Outage if operational or error.connection_invalidated or code == READ_ONLY else None
        if outage:
            return outage(f"The database at {self.location} is unavailable: {cause}")
        return SiptsError(f"The database at {self.location} failed: {cause}")


def storable(text: str) -> str:
    """Text that both databases accept. File names may hold undecodable bytes, and a request may hold NUL."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise SiptsError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and sipts needs {'.'.join(map(str, OLDEST_SQLITE))}; "
            "use another Python, or PostgreSQL through SIPTS_DATABASE_URL."
        )
    # With no isolation level the driver begins no transaction of its own.
    arguments = {"isolation_level": None, "timeout": 30}
    engine = create_engine(url, connect_args=arguments, max_overflow=-1, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for setting in SQLITE_SETTINGS:
            connection.execute(f"PRAGMA {setting}")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    defaults = {name: value for name, value in LIBPQ_DEFAULTS.items() if name not in url.query}
    if len(servers(url)) > 1:  # Otherwise a standby that is listed first would be taken, and waited on for ever.
        defaults["target_session_attrs"] = url.query.get("target_session_attrs", "read-write")
    engine = create_engine(
        url,
        # A prepared statement belongs to a session, which behind a pooler is another one for each transaction.
        connect_args=defaults | {"prepare_threshold": None},
        client_encoding="utf8",  # Otherwise text comes as bytes from a server that was set up with no locale.
        isolation_level="READ COMMITTED",  # One that has waited for a lock must see what its last holder wrote.
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def choose_format(cursor: Any, context: Any, **_: object) -> None:
        # Rows come as text unless asked otherwise, and decoding hexadecimal makes a blob six times as slow to read.
        if context.execution_options.get("binary"):
            cursor.format = 1

    return engine
