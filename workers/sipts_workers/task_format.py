"""All that the workers know of what a task holds: how it travels, what to call it, and how to check its code."""

from contextlib import suppress
from typing import Any

from sipts import sequences
from sipts.engine.tasks import Task, fingerprint
from sipts.errors import SiptsError
from sipts.filters import all_filters
from sipts.settings import Settings


class WorkerUnfit(SiptsError):
    """This worker must not run the task. Another may be able to."""


def label(task: Task) -> str:
    return f"'{task.sequence}' on shard {task.shard[:12]}"


def pack(task: Task) -> Any:
    """As JSON, with what this installation computes with the task's method, alone and with each of its filters."""
    names = sequences.NOTHING, *sequences.names(task.sequence)
    try:
        return [task, {name: fingerprint(task.method, name) for name in names}]
    except OSError as error:  # Raised while sending, it would pass for an outage of the broker and be waited out.
        raise SiptsError(f"{label(task)} failed on the orchestrator: {error}") from error


def unpack(packed: Any) -> Task:
    """Raises WorkerUnfit unless this installation computes what the sender's does."""
    try:
        task, fingerprints = Task(*packed[0]), dict(packed[1])
    except (LookupError, TypeError, ValueError):
        raise WorkerUnfit("it runs another version of sipts; install the same versions everywhere") from None
    for name, theirs in fingerprints.items():
        what = f"the {task.method} method" if name == sequences.NOTHING else f"the filter {name}"
        try:
            ours = fingerprint(task.method, name)
        except (SiptsError, KeyError):
            raise WorkerUnfit(f"{what} is not installed there") from None
        if ours != theirs:
            raise WorkerUnfit(f"{what} gives other results there; install the same versions everywhere")
    return task


def compile_default_kernels() -> None:
    """Call this before joining, so that no job waits on a newcomer's first tasks."""
    for found in all_filters():
        with suppress(Exception):  # A broken filter should fail the jobs that use it, not the worker.
            fingerprint(Settings.of().method, found.name)
