"""Running work on every core. The kernels release the GIL, so threads are enough."""

import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

T = TypeVar("T")
R = TypeVar("R")

_blas_lock = threading.Lock()
_blas_users: list[threadpool_limits] = []


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to its calling thread: its own threads would fight ours, and make the last digits depend on cores.

    OpenBLAS's limit is the whole process's, so nested and concurrent uses share it and the last to leave lifts it.
    """
    with _blas_lock:
        limit = threadpool_limits(1, "blas")
        _blas_users.append(_blas_users[0] if _blas_users else limit)
        with threadpool_limits(1, "blas"):  # Until a thread leaves such a block, threadpoolctl ignores all others.
            pass
    try:
        yield
    finally:
        with _blas_lock:
            first = _blas_users.pop()
            if not _blas_users:
                with first:  # Leaving it restores the limits that it found.
                    pass


def in_parallel(function: Callable[[T], R], items: Sequence[T], worthwhile: bool = True) -> list[R]:
    """Each item's result. The threads end with the call, so a process may fork at any other time."""
    threads = min(cores(), len(items)) if worthwhile and len(items) > 1 else 1
    if threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads, "sipts") as pool:
        return list(pool.map(function, items))


def as_finished(pool: Executor, function: Callable[[T], R], items: Iterable[T], window: int) -> Iterator[tuple[T, R]]:
    """Each item with its result as soon as it is ready, with at most `window` of them submitted or waiting.

    The window bounds memory, and lets several callers share one pool fairly.
    """
    finished: queue.SimpleQueue[Future[R]] = queue.SimpleQueue()
    pending: dict[Future[R], T] = {}
    waiting = iter(items)
    try:
        while True:
            for item in itertools.islice(waiting, window - len(pending)):
                future = pool.submit(function, item)
                pending[future] = item
                future.add_done_callback(finished.put)
            if not pending:
                return
            future = finished.get()
            yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()
