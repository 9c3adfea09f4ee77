"""Running one claimed job until it ends, or stops being ours."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sipts.engine.job import run_job
from sipts.engine.records import Generation
from sipts.engine.stages import JobStages, Progress
from sipts.errors import SiptsError
from sipts_orchestrator.heartbeat import Heartbeat, Stopped
from sipts_orchestrator.outages import patiently
from sipts_store import LeaseLost, Outage, Store
from sipts_store.leases import Lease
from sipts_workers.runners import Runners

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watcher:
    """Who is told how work goes, on the thread that does it. A note is like "waiting for workers", or None."""

    progress: Progress = lambda stage, done, total: None
    note: Callable[[str | None], None] = lambda note: None


def attempt(store: Store, runners: Runners, lease: Lease, stop: threading.Event, watcher: Watcher) -> None:
    """How it ended is in the store. A job that is interrupted goes back to the queue."""
    with Heartbeat(store, lease, stop) as heartbeat:
        try:
            _run_or_fail(store, runners, lease, heartbeat, watcher)
        except LeaseLost as lost:
            log.info("%s", lost)
        except BaseException as interruption:
            with suppress(LeaseLost, Outage):
                store.leases.release(lease)
            if not isinstance(interruption, Stopped):
                raise


def _run_or_fail(store: Store, runners: Runners, lease: Lease, heartbeat: Heartbeat, watcher: Watcher) -> None:
    try:
        # An outage in a task unwinds the search, which then replays its stored generations.
        patiently(lambda: _run(store, runners, lease, heartbeat, watcher), heartbeat.check)
    except (LeaseLost, Stopped):
        raise
    except Exception as error:
        expected = isinstance(error, SiptsError)
        cause = str(error) if expected else f"{type(error).__name__}: {error}"
        log.info("Job %d failed: %s", lease.job, cause, exc_info=not expected)
        patiently(lambda: store.leases.fail(lease, cause), heartbeat.check)


def _run(store: Store, runners: Runners, lease: Lease, heartbeat: Heartbeat, watcher: Watcher) -> None:
    settings, plan = store.jobs.get(lease.job).settings, store.jobs.plan(lease.job)
    history = store.work.history(lease.job)
    known = {name: by_attack for generation in history for name, by_attack in generation.evaluations.items()}
    log.info("Job %d runs from generation %d.", lease.job, len(history))

    def record(generation: Generation) -> None:
        known.update(generation.evaluations)
        patiently(lambda: store.work.record(lease, generation, known), heartbeat.check)

    def progress(stage: str, done: int, total: int) -> None:
        heartbeat.progress(stage, done, total)
        watcher.progress(stage, done, total)

    def waiting(note: str | None) -> None:
        heartbeat.waiting(note)
        watcher.note(note)

    found = run_job(JobStages(plan, settings, store.blobs, runners(waiting), progress), history, record)
    result = found.model_copy(update={"model": found.model.from_jobs([lease.job])})
    patiently(lambda: store.work.finish(lease, result), heartbeat.check)
    log.info("Job %d is done.", lease.job)
