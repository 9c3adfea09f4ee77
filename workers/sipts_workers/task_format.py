"""All that the workers know of what a task holds: how it travels, what to call it, and how to check its code."""

from contextlib import suppress
from typing import Any

from sipts import fingerprints
from sipts.engine.tasks import Task
from sipts.errors import SiptsError
from sipts.filters.registry import FILTERS
from sipts.methods import DEFAULT_METHOD, METHODS


class WorkerUnfit(SiptsError):
    """This worker must not run the task. Another may be able to."""


def label(task: Task) -> str:
    return f"'{task.sequence}' on shard {task.shard[:12]}"


def pack(task: Task) -> Any:
    """As JSON, with the fingerprints of the code that it runs here."""
    return [task, task.fingerprints()]


def unpack(packed: Any) -> Task:
    """Raises WorkerUnfit unless this installation computes what the sender's does."""
    try:
        task, theirs = Task(*packed[0]), dict(packed[1])
    except (LookupError, TypeError, ValueError):
        raise WorkerUnfit("it runs another version of sipts; install the same versions everywhere") from None
    if difference := fingerprints.difference(theirs):
        raise WorkerUnfit(f"{difference} there; install the same versions everywhere")
    return task


def compile_default_kernels() -> None:
    """Call this before joining, so that no job waits on a newcomer's first tasks."""
    fingerprints.fingerprints(features=METHODS[DEFAULT_METHOD].features, fitness=[METHODS[DEFAULT_METHOD].fitness])
    for name in FILTERS.names():
        with suppress(SiptsError):  # A broken filter should fail the jobs that use it, not the worker.
            fingerprints.fingerprints([name])
