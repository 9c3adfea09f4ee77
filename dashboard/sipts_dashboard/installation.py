"""What every page works with. The server sets it up once, and all browser tabs share it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sipts_assembly.assembler_cache import AssemblerCache
from sipts_dashboard.allowed_folders import Folders
from sipts_store import Store
from sipts_workers.runners import Runners


@dataclass(frozen=True)
class Installation:
    store: Store
    runners: Runners
    assemblers: AssemblerCache
    folders: Folders


_in_use: list[Installation] = []


@contextmanager
def use(installation: Installation) -> Iterator[None]:
    _in_use.append(installation)
    try:
        yield
    finally:
        _in_use.pop()


def current() -> Installation:
    return _in_use[-1]
