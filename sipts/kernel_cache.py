"""Numba's cache of compiled kernels, made safe to damage: what cannot be read or saved is only compiled again.

Numba's own trusts its files, so one that a crash left empty stops every run, and one with a block of zeros is run as
machine code. It has no public way to change that, which is why pyproject.toml bounds its version.
"""

import marshal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from xxhash import xxh3_128_digest


def cache_on_disk(compiled: Any) -> None:
    with suppress(RuntimeError):  # No folder is writable, as in a locked-down container, so each process compiles.
        compiled._cache = _ForgivingCache(compiled.py_func)


class _ForgivingCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file, self._impl.locator.get_source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Damaged bytes can raise any kind.
            with suppress(OSError):
                self.flush()  # Saving starts by reading the index, so a damaged one would never be replaced.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # The disk is full, or the index could not be replaced.
            super().save_overload(sig, data)


class _CheckedFiles:
    """Stores each entry with a checksum of its machine code, and with what it was compiled from and for.

    The index is written first, so after a failed save or a race it may name a file that holds another entry.
    """

    def __init__(self, files: Any, source_stamp: Any) -> None:
        self._files, self._source_stamp = files, source_stamp
        self.flush = files.flush

    def save(self, key: Any, entry: Any) -> None:
        self._files.save(key, (self._seal(key, entry), entry))

    def load(self, key: Any) -> Any:
        seal, entry = self._files.load(key) or (None, None)
        return entry if seal and seal == self._seal(key, entry) else None

    def _seal(self, key: Any, entry: Any) -> tuple[Any, ...]:
        # Later versions of marshal write equal values differently, by how many references each has.
        return self._source_stamp, key, xxh3_128_digest(marshal.dumps(entry[0], 2))
