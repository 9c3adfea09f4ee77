"""The one place that decides who runs tasks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sipts.engine.local import thread_runner
from sipts.engine.tasks import Result, Runner, Task
from sipts_store import Store

Waiting = Callable[[str | None], None]
"""A runner calls this whenever it waits, with a note for the user or None if all is well. It is cheap, and it raises
when the job must stop."""

Runners = Callable[[Waiting], AbstractContextManager[Runner]]
"""Opens a runner for one job. Jobs that run at once, each on its own thread, share the workers."""


@contextmanager
def open_runners(store: Store, threads: int | None = None) -> Iterator[Runners]:
    with thread_runner(store.blobs, threads) as shared:
        yield lambda waiting: nullcontext(_interruptible(shared, waiting))


def _interruptible(shared: Runner, waiting: Waiting) -> Runner:
    def run(tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
        for finished in shared(tasks):
            waiting(None)
            yield finished

    return run
