"""The Celery runner: keep a window of tasks in flight, collect their replies, and send again what was lost."""

import itertools
import logging
import math
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sipts.engine.tasks import Result, Task
from sipts.errors import SiptsError
from sipts_store import Outage
from sipts_workers import live_workers, task_format
from sipts_workers.broker import SHARED_QUEUE, Broker, own_queue
from sipts_workers.live_workers import LiveWorkers
from sipts_workers.lost_tasks import LostTaskFinder
from sipts_workers.messages import Reply, begun_key
from sipts_workers.reply_delivery import collect

TASKS_PER_SLOT = 3
"""One runs, one waits in the worker, and one is on its way there or back."""
MAX_FAILURES = 3
BATCH = 16
PAUSE = 0.25
LOOK_SECONDS = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CeleryRunner:
    """One job's runner."""

    broker: Broker
    waiting: Callable[[str | None], None]
    runs: set[str]
    """The runs under way in this process, of any job. They split the window evenly."""
    refusals: dict[str, str] = field(default_factory=dict)
    """The workers that refused this job, and why."""

    def __call__(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Result]]:
        run = _Run(self, tasks)
        self.runs.add(run.name)
        try:
            yield from run.results()
        finally:
            self.runs.discard(run.name)


@dataclass
class _OpenTask:
    id: str
    task: Task
    queue: str | None = None
    """Where it was sent, or None while it waits to be."""
    sent: float = 0
    failures: int = 0
    delivery_problem: str | None = None
    """Why its last result did not arrive."""


class _Run:
    def __init__(self, job: CeleryRunner, tasks: Iterable[Task]) -> None:
        self.name = secrets.token_hex(8)
        self._job, self._broker, self._redis = job, job.broker, job.broker.redis
        self._fresh = (_OpenTask(f"{self.name}-{number}", task) for number, task in enumerate(tasks))
        self._open: dict[str, _OpenTask] = {}
        self._unsent: deque[_OpenTask] = deque()
        self._lost_tasks = LostTaskFinder(self._redis)
        self._slots: dict[str, int] = {}
        self._next_look = 0.0
        self._last_seen: dict[str, float] = {}
        self._last_outage = -math.inf
        self._outage: str | None = None
        self._postponed: str | None = None

    def results(self) -> Iterator[tuple[Task, Result]]:
        while self._fill_window():
            for reply in self._exchange():
                if reply.result is None:
                    self._handle_failure(reply)
                elif entry := self._open.pop(reply.id, None):  # A second result for one task is dropped here.
                    self._postponed = None
                    yield entry.task, reply.result
            self._job.waiting(self._note())

    def _fill_window(self) -> bool:
        """Open as many tasks as the window has room for, and say whether any are open."""
        window = math.ceil(TASKS_PER_SLOT * sum(self._willing().values()) / len(self._job.runs))
        for entry in itertools.islice(self._fresh, max(max(window, 1) - len(self._open), 0)):
            self._open[entry.id] = entry
            self._unsent.append(entry)
        return bool(self._open)

    def _exchange(self) -> list[Reply]:
        replies: list[Reply] = []
        outages: list[Outage] = []
        live = None
        with self._noting_outages(outages):
            live = self._read_live_workers() if time.monotonic() >= self._next_look else None
            self._send()
        with self._noting_outages(outages):  # Even after an outage: if Redis is full of replies, only this makes room.
            replies, inbox_is_empty = collect(self._redis, self.name, BATCH, PAUSE)
            # Only now: a worker lets go of a task once it has answered it.
            if live and inbox_is_empty:
                self._send_lost_again(live, {reply.id for reply in replies})
        if outages and not self._outage:
            outages[0].announce_wait(log)
        if outages and not replies:
            time.sleep(PAUSE)
        self._outage = str(outages[0]) if outages else None
        return replies

    @contextmanager
    def _noting_outages(self, outages: list[Outage]) -> Iterator[None]:
        try:
            with self._broker.errors_as_outages():
                yield
        except Outage as outage:
            outages.append(outage)
            self._next_look, self._last_outage = 0.0, time.monotonic()

    def _read_live_workers(self) -> LiveWorkers:
        live = live_workers.read(self._redis)
        self._slots = {name: report.slots for name, report in live.workers.items()}
        self._last_seen |= dict.fromkeys(live.workers, time.monotonic())
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._fill_window()
        return live

    def _send_lost_again(self, live: LiveWorkers, answered: set[str]) -> None:
        sent_to = {id: entry.queue for id, entry in self._open.items() if entry.queue and id not in answered}
        if lost := self._lost_tasks.find(sent_to, live):
            log.info("Lost tasks to send again: %d.", len(lost))
            keys = [begun_key(id) for id in lost]
            workers: Any = self._redis.mget(keys)
            self._redis.delete(*keys)
            for id, worker in zip(lost, workers, strict=True):
                self._explain_loss(self._open[id], worker and worker.decode(), live)
                self._send_again(self._open[id])

    def _explain_loss(self, entry: _OpenTask, begun_by: str | None, live: LiveWorkers) -> None:
        """Count it against the task, unless an outage or another task's fatal end may have caused it."""
        # Workers that an outage silenced will look dead for a while, through no fault of their tasks.
        if time.monotonic() < self._last_outage + 2 * live_workers.ALIVE_SECONDS:
            return
        if begun_by and begun_by not in live.workers:
            self._count_failure(entry, begun_by, "the worker died while running it")
        elif all(
            seen < entry.sent - LOOK_SECONDS for name, seen in self._last_seen.items() if name not in live.workers
        ):
            cause = "a task or its result was lost in Redis, unless a worker of another version dropped it"
            self._count_undelivered(entry, begun_by or "a live worker", cause)

    def _send(self) -> None:
        if not (self._unsent and self._willing()):
            return
        with self._broker.batch_sender() as send:
            while self._unsent:
                if (entry := self._unsent.popleft()).id in self._open:
                    # If sending fails, no one knows whether it landed. If not, it is found to be lost.
                    entry.queue, entry.sent = self._choose_queue(), time.monotonic()
                    # After a failure it runs alone, so that a crash is not blamed on its neighbours.
                    send(entry.queue, entry.id, (self.name, task_format.pack(entry.task), entry.failures > 0))

    def _choose_queue(self) -> str:
        willing = self._willing()
        if len(willing) == len(self._slots):
            return SHARED_QUEUE
        load = Counter(entry.queue for entry in self._open.values())
        return own_queue(min(willing, key=lambda worker: load[own_queue(worker)] / willing[worker]))

    def _handle_failure(self, reply: Reply) -> None:
        if not (entry := self._open.get(reply.id)) or not entry.queue:
            return
        if reply.outcome == "failed":
            self._count_failure(entry, reply.worker, reply.reason)
        elif reply.outcome == "undelivered":
            self._count_undelivered(entry, reply.worker, reply.reason)
        elif reply.outcome == "postponed":
            self._postponed = f"{reply.worker}: {reply.reason}"
        elif reply.worker not in self._job.refusals:
            log.warning("%s refuses this job: %s", reply.worker, reply.reason)
            self._job.refusals[reply.worker] = reply.reason
        self._send_again(entry)

    def _count_undelivered(self, entry: _OpenTask, worker: str, cause: str) -> None:
        cause = f"{cause.rstrip('.')}. Check Redis's maxmemory and the link, or give a smaller --shard-size."
        entry.delivery_problem = f"{worker}: {cause}"
        self._count_failure(entry, worker, cause)

    def _count_failure(self, entry: _OpenTask, worker: str, cause: str) -> None:
        entry.failures += 1
        if entry.failures >= MAX_FAILURES:
            label = task_format.label(entry.task)
            raise SiptsError(f"{label} failed {entry.failures} times, last on {worker}: {cause}")

    def _send_again(self, entry: _OpenTask) -> None:
        entry.queue = None
        self._lost_tasks.forget(entry.id)
        self._unsent.append(entry)

    def _willing(self) -> dict[str, int]:
        return {worker: slots for worker, slots in self._slots.items() if worker not in self._job.refusals}

    def _undelivered(self) -> str | None:
        return next((entry.delivery_problem for entry in self._open.values() if entry.delivery_problem), None)

    def _note(self) -> str | None:
        if self._outage or self._willing():
            return self._outage or self._postponed or self._undelivered()
        for worker in self._slots:
            return f"waiting for workers, as {worker} refuses: {self._job.refusals[worker]}"
        return "waiting for workers"
