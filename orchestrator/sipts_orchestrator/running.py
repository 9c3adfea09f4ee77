"""Running jobs: one to its end, or all that are queued."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sipts.engine.records import SearchResult
from sipts.errors import SiptsError
from sipts_orchestrator.attempt import Watcher, attempt
from sipts_orchestrator.heartbeat import Stopped
from sipts_orchestrator.outages import patiently
from sipts_store import Store
from sipts_workers.runners import Runners, open_runners

POLL = 0.25
AT_ONCE = 8


def run_to_end(store: Store, runners: Runners, job: int, watcher: Watcher | None = None) -> SearchResult:
    """Run a job in this process. While another holds it, follow it, and take over if that one dies."""
    watcher = watcher or Watcher()
    while (seen := patiently(lambda: store.jobs.get(job))).active:
        if lease := patiently(lambda: store.leases.claim(job)):
            watcher.note(None)
            attempt(store, runners, lease, threading.Event(), watcher)
        else:
            watcher.progress(seen.stage or "search", seen.done, seen.total)
            watcher.note(seen.note or "held by another process")
            time.sleep(POLL)
    if seen.state == "failed":
        raise SiptsError(f"Job {job} failed: {seen.error}")
    if seen.state == "cancelled":
        raise SiptsError(f"Job {job} was cancelled; `sipts jobs resume {job}` goes on with it.")
    return patiently(lambda: store.work.result(job))


def orchestrate(
    store: Store,
    runners: Runners,
    stop: threading.Event,
    at_once: int = AT_ONCE,
    healthy: Callable[[], None] = lambda: None,
) -> None:
    """Run queued and abandoned jobs until `stop` is set, and then put the unfinished ones back in the queue.

    `healthy` is called several times a second, unless the loop is waiting for the database.
    """
    running: dict[int, threading.Thread] = {}

    def check() -> None:
        if stop.is_set():
            raise Stopped

    try:
        with suppress(Stopped):
            while not stop.is_set():
                for job in [job for job, thread in running.items() if not thread.is_alive()]:
                    del running[job]
                # After an outage our own leases look expired too.
                if len(running) < at_once and (lease := patiently(lambda: store.leases.claim_next(running), check)):
                    arguments = store, runners, lease, stop, Watcher()
                    running[lease.job] = threading.Thread(
                        target=attempt, args=arguments, name=f"sipts-job-{lease.job}", daemon=True
                    )
                    running[lease.job].start()
                else:
                    healthy()
                    stop.wait(POLL)
    finally:
        stop.set()
        for thread in running.values():
            thread.join()


@contextmanager
def in_background(store: Store) -> Iterator[Runners]:
    """Orchestrate on a thread for as long as this is open. It gives the runners, for assembly to share."""
    stop = threading.Event()
    with open_runners(store) as runners:
        loop = threading.Thread(target=orchestrate, args=(store, runners, stop), name="sipts-orchestrator", daemon=True)
        loop.start()
        try:
            yield runners
        finally:
            stop.set()
            loop.join()
