"""Keeps the last few assemblers fitted, for users who come back with other choices."""

import threading
import weakref
from collections.abc import Collection, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from cachetools import TTLCache

from sipts_assembly.stored_jobs import Assembler, assembler_for, stages_of
from sipts_orchestrator.attempt import Watcher
from sipts_store import Store
from sipts_workers.runners import Runners

KEPT = 4
KEPT_SECONDS = 3600
"""Well within the life of a draft."""


class AssemblerCache:
    """Threads may share it."""

    def __init__(self, store: Store, runners: Runners) -> None:
        self._store, self._runners = store, runners
        self._kept: TTLCache[Hashable, Assembler] = TTLCache(KEPT, KEPT_SECONDS)
        self._unused: list[ExitStack] = []
        self._lock = threading.Lock()

    def get(self, jobs: Sequence[int], candidates: Collection[str] = (), watcher: Watcher | None = None) -> Assembler:
        """As `assembler_for`. The draft with its plan's shards lives while the cache or any caller has it."""
        key = tuple(jobs), frozenset(candidates)
        with self._lock:
            kept = self._kept.get(key)
        if kept is None:
            with ExitStack() as draft:
                kept = draft.enter_context(assembler_for(self._store, self._runners, jobs, candidates, watcher))
                # A finaliser may run on any thread, in the middle of a transaction, so it only leaves a note.
                weakref.finalize(kept.fitted, self._unused.append, draft.pop_all())
            with self._lock:
                self._kept[key] = kept
        self._drop_unused()
        stages = stages_of(self._store, self._runners, kept.stages.plan, kept.stages.settings, watcher)
        return replace(kept, stages=stages)

    def close(self) -> None:
        with self._lock:
            self._kept.clear()
        self._drop_unused()

    def _drop_unused(self) -> None:
        with self._lock:
            while self._unused:
                self._unused.pop().close()
