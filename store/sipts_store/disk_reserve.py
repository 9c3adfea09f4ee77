"""A file that keeps some of the disk free for SQLite, which needs room for its journal even to delete."""

import os
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 2 << 20
"""Several times the journal of a deletion's smallest step."""


class DiskReserve:
    def __init__(self, database_file: str) -> None:
        self._file = Path(f"{os.path.realpath(database_file)}-reserve")

    def keep(self) -> None:
        """Make the file if it is missing. Where that fails, the database does without."""
        try:
            self._file.touch(0o600)
            if self._file.stat().st_size < RESERVE_BYTES:
                self._file.write_bytes(os.urandom(RESERVE_BYTES))  # Zeros take no room on a disk that compresses.
        except OSError:
            self.give_up()

    def give_up(self) -> bool:
        """Whether there was a file to delete."""
        with suppress(OSError):
            self._file.unlink()
            return True
        return False
