"""A Celery worker. It runs tasks on threads: the kernels release the GIL, and one cache of shards serves them all."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from celery import signals
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu import Connection, Queue

from sipts.engine.tasks import Evaluator
from sipts.errors import SiptsError
from sipts.threads import serial_blas
from sipts_store import Outage, Store
from sipts_workers import live_workers, task_format
from sipts_workers.broker import SHARED_QUEUE, TASK, Broker, own_queue
from sipts_workers.heartbeats import listed_in_store, sending_heartbeats, unique_worker_name
from sipts_workers.task_handler import TaskHandler

log = logging.getLogger(__name__)


@serial_blas()
def work(store: Store, broker: Broker, slots: int, cache_bytes: int, healthy: Callable[[], None]) -> None:
    """Run tasks until SIGTERM or SIGINT, and finish those that have begun.

    `healthy` is called whenever a heartbeat has reached the broker.
    """
    task_format.compile_default_kernels()
    name = unique_worker_name("worker")
    handler = TaskHandler(broker, Evaluator(store.blobs, cache_bytes), name, slots)
    with listed_in_store(store, name, slots) as count, _listed_in_broker(broker, name, slots, healthy):

        @broker.celery.task(name=TASK, bind=True, shared=False)
        def evaluate(self: Any, run: str, packed_task: Any, alone: bool) -> None:
            if handler.handle(self.request.id, run, packed_task, alone):
                count()

        log.info("%s, concurrency %d: tasks from %s, images from %s.", name, slots, broker.location, store.location)
        # Declaring it would leave keys in Redis for every worker that ever ran.
        broker.celery.conf.task_queues = [Queue(SHARED_QUEUE), Queue(own_queue(name), no_declare=True)]
        worker = broker.celery.Worker(
            hostname=name,
            pool_cls="threads",
            concurrency=slots,
            consumer_cls=_QuickReconnectConsumer,
            without_mingle=True,
            without_gossip=True,
            quiet=True,
            loglevel=logging.WARNING,
        )
        told_to_stop = threading.Event()
        signals.worker_shutting_down.connect(lambda **_: told_to_stop.set(), weak=False)
        worker.start()
    if worker.exitcode and not told_to_stop.is_set():  # Celery counts even a calm Ctrl-C as a failure.
        raise SiptsError("The worker ended abnormally; the lines above say why.")


class _QuickReconnectConsumer(Consumer):
    """Celery's own pauses between attempts to reconnect grow to 30 seconds, and no setting shortens them."""

    def ensure_connected(self, conn: Connection) -> Connection:
        conn.ensure_connection(interval_start=1, interval_step=0, interval_max=1, callback=maybe_shutdown)
        return super().ensure_connected(conn)


def _held_tasks() -> set[str]:
    """The tasks that this worker has taken and not yet ended, kept up to date. Its pool runs all that it takes."""
    held: set[str] = set()
    signals.task_received.connect(lambda request, **_: held.add(request.id), weak=False)
    signals.task_revoked.connect(lambda request, **_: held.discard(request.id), weak=False)
    signals.task_postrun.connect(lambda task_id, **_: held.discard(task_id), weak=False)
    return held


@contextmanager
def _listed_in_broker(broker: Broker, name: str, slots: int, healthy: Callable[[], None]) -> Iterator[None]:
    reached, held = True, _held_tasks()

    def beat() -> None:
        nonlocal reached
        try:
            with broker.errors_as_outages():
                live_workers.send_report(broker.redis, name, slots, lambda: list(held))
            reached = True
            healthy()
        except Outage as outage:
            if reached:
                outage.announce_wait(log)
            reached = False

    def leave() -> None:
        with broker.errors_as_outages():
            live_workers.remove(broker.redis, name)

    with sending_heartbeats(beat, live_workers.BEAT_SECONDS, leave):
        yield
