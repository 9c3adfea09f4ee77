"""The one place that decides who runs tasks."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from sipts.engine.local import thread_runner
from sipts.engine.tasks import Result, Runner, Task
from sipts.threads import cores
from sipts_store import Store
from sipts_workers.heartbeats import listed_in_store, unique_worker_name

Waiting = Callable[[str | None], None]
"""A runner calls this whenever it waits, with a note for the user or None if all is well. It is cheap, and it raises
when the job must stop."""

Runners = Callable[[Waiting], Runner]
"""Makes a runner for one job. Jobs that run at once, each on its own thread, share the workers."""


def broker_url() -> str | None:
    return os.environ.get("SIPTS_BROKER_URL") or None


def open_runners(store: Store, threads: int | None = None) -> AbstractContextManager[Runners]:
    """Celery's workers if a broker is set, or else so many threads of this process."""
    return _on_celery(url) if (url := broker_url()) else _on_threads(store, threads or cores())


@contextmanager
def _on_celery(url: str) -> Iterator[Runners]:
    # Celery is slow to import, and most searches never need it.
    from sipts_workers.broker import Broker
    from sipts_workers.celery_runner import CeleryRunner

    runs: set[str] = set()
    with Broker(url) as broker:
        yield lambda waiting: CeleryRunner(broker, waiting, runs)


@contextmanager
def _on_threads(store: Store, threads: int) -> Iterator[Runners]:
    with (
        thread_runner(store.blobs, threads) as shared,
        listed_in_store(store, unique_worker_name("threads"), threads) as count,
    ):

        def run(waiting: Waiting, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
            for finished in shared(tasks):
                count()
                waiting(None)
                yield finished

        yield lambda waiting: partial(run, waiting)
