"""Blobs: bytes by their hash, shared among datasets and plans, and deleted when the last of them goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import ColumnElement, Connection, insert, select, update

from sipts.errors import SiptsError
from sipts_store.database import Database
from sipts_store.deleting import in_one_step
from sipts_store.errors import NotFound, Outage
from sipts_store.garbage import BLOBS_LOCK, RELEASED, collect_garbage, release
from sipts_store.tables import blobs, holds, owners

BATCH_BYTES, BATCH_BLOBS = 4 << 20, 1000
DRAFT_SECONDS = 6 * 3600
"""How long a draft may go without a write before its process is taken for dead."""


class StoredBlobs:
    """Every blob, for reading. Writing goes through a draft."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def __getitem__(self, hash: str) -> bytes:
        with self._db.read() as connection:
            data = connection.scalar(select(blobs.c.data).where(blobs.c.hash == hash).execution_options(binary=True))
        if data is None:
            raise NotFound(f"The stored images {hash[:12]} are gone; their dataset or job was deleted.")
        return data

    def __setitem__(self, hash: str, data: bytes) -> None:
        raise TypeError("a blob needs an owner: write it to a draft")

    @contextmanager
    def draft(self) -> Iterator["Draft"]:
        """Blobs that are dropped on leaving, unless a dataset or job was added with them."""
        collect_garbage(self._db)
        with self._db.write(BLOBS_LOCK) as connection:
            made = insert(owners).values(expires=self._db.now + DRAFT_SECONDS).returning(owners.c.id)
            draft = Draft(self._db, connection.execute(made).scalar_one())
        try:
            yield draft
        finally:
            unkept = (owners.c.id == draft.id) & owners.c.expires.is_not(None)
            with suppress(Outage):  # After an outage it expires.
                in_one_step(self._db, BLOBS_LOCK, lambda connection: release(connection, unkept))
                collect_garbage(self._db)


class Draft(StoredBlobs):
    def __init__(self, db: Database, id: int) -> None:
        super().__init__(db)
        self.id = id
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0

    def __getitem__(self, hash: str) -> bytes:
        return self._pending.get(hash) or super().__getitem__(hash)

    def __setitem__(self, hash: str, data: bytes) -> None:
        self._pending[hash] = data
        self._pending_bytes += len(data)
        if self._pending_bytes >= BATCH_BYTES or len(self._pending) >= BATCH_BLOBS:
            began = time.monotonic()
            self.flush()
            self._db.let_others_in(time.monotonic() - began)

    def flush(self) -> None:
        """Make what was written readable by other processes."""
        with self._db.write(BLOBS_LOCK) as connection:
            self._write(connection, self._db.now + DRAFT_SECONDS)
        self._pending, self._pending_bytes = {}, 0

    def keep(self, connection: Connection) -> None:
        """Stop being a draft, in the caller's transaction, which holds BLOBS_LOCK."""
        self._write(connection, None)

    def _write(self, connection: Connection, expires: ColumnElement[float] | None) -> None:
        renewal = update(owners).where(owners.c.id == self.id, owners.c.expires != RELEASED).values(expires=expires)
        if not connection.execute(renewal).rowcount:
            raise SiptsError("This work stood still for so long that its images were discarded; start it again.")
        if self._pending:
            stored = set(connection.scalars(select(blobs.c.hash).where(blobs.c.hash.in_(self._pending))))
            if new := [{"hash": hash, "data": data} for hash, data in self._pending.items() if hash not in stored]:
                connection.execute(insert(blobs), new)
            connection.execute(self._db.insert_new(holds), [{"owner_id": self.id, "hash": h} for h in self._pending])
