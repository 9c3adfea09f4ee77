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
from sipts_workers import roster
from sipts_workers.broker import SHARED_QUEUE, Broker, own_queue
from sipts_workers.delivery import collect
from sipts_workers.losses import Audit
from sipts_workers.messages import Reply, begun_key, fingerprints
from sipts_workers.roster import Roster

TASKS_PER_SLOT = 3
"""One runs, one waits in the worker, and one is on its way there or back."""
MAX_FAILURES = 3
BATCH = 16
PAUSE = 0.25
AUDIT_SECONDS = 0.5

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
class _Order:
    id: str
    task: Task
    queue: str | None = None
    """Where it was sent, or None while it waits to be."""
    sent: float = 0
    failures: int = 0
    trouble: str | None = None
    """Why its last result did not arrive."""


class _Run:
    def __init__(self, job: CeleryRunner, tasks: Iterable[Task]) -> None:
        self.name = secrets.token_hex(8)
        self._job, self._broker, self._redis = job, job.broker, job.broker.redis
        self._fresh = (_Order(f"{self.name}-{number}", task) for number, task in enumerate(tasks))
        self._open: dict[str, _Order] = {}
        self._unsent: deque[_Order] = deque()
        self._audit = Audit(self._redis)
        self._slots: dict[str, int] = {}
        self._next_look = 0.0
        self._last_seen: dict[str, float] = {}
        self._last_outage = -math.inf
        self._outage: str | None = None
        self._postponed: str | None = None

    def results(self) -> Iterator[tuple[Task, Result]]:
        while self._top_up():
            for reply in self._exchange():
                if reply.result is None:
                    self._handle_setback(reply)
                elif order := self._open.pop(reply.id, None):  # A second result for one task is dropped here.
                    self._postponed = None
                    yield order.task, reply.result
            self._job.waiting(self._note())

    def _top_up(self) -> bool:
        """Open as many orders as the window has room for, and say whether any are open."""
        window = math.ceil(TASKS_PER_SLOT * sum(self._willing().values()) / len(self._job.runs))
        for order in itertools.islice(self._fresh, max(max(window, 1) - len(self._open), 0)):
            self._open[order.id] = order
            self._unsent.append(order)
        return bool(self._open)

    def _exchange(self) -> list[Reply]:
        replies: list[Reply] = []
        outages: list[Outage] = []
        live = None
        with self._catching(outages):
            live = self._call_the_roll() if time.monotonic() >= self._next_look else None
            self._send()
        with self._catching(outages):  # Even after an outage: if Redis is full of replies, only this makes room.
            replies, inbox_is_empty = collect(self._redis, self.name, BATCH, PAUSE)
            # Only now: a worker lets go of a task once it has answered it.
            if live and inbox_is_empty:
                self._recover(live, {reply.id for reply in replies})
        if outages and not self._outage:
            outages[0].announce_wait(log)
        if outages and not replies:
            time.sleep(PAUSE)
        self._outage = str(outages[0]) if outages else None
        return replies

    @contextmanager
    def _catching(self, outages: list[Outage]) -> Iterator[None]:
        try:
            with self._broker.reaching():
                yield
        except Outage as outage:
            outages.append(outage)
            self._next_look, self._last_outage = 0.0, time.monotonic()

    def _call_the_roll(self) -> Roster:
        live = roster.read(self._redis)
        self._slots = {name: presence.slots for name, presence in live.workers.items()}
        self._last_seen |= dict.fromkeys(live.workers, time.monotonic())
        self._next_look = time.monotonic() + AUDIT_SECONDS
        self._top_up()
        return live

    def _recover(self, live: Roster, answered: set[str]) -> None:
        sent_to = {id: order.queue for id, order in self._open.items() if order.queue and id not in answered}
        if lost := self._audit.lost(sent_to, live):
            log.info("Lost tasks to send again: %d.", len(lost))
            keys = [begun_key(id) for id in lost]
            workers: Any = self._redis.mget(keys)
            self._redis.delete(*keys)
            for id, worker in zip(lost, workers, strict=True):
                self._explain_loss(self._open[id], worker and worker.decode(), live)
                self._send_again(self._open[id])

    def _explain_loss(self, order: _Order, begun_by: str | None, live: Roster) -> None:
        """Count it against the task, unless an outage or another task's fatal end may have caused it."""
        # Workers that an outage silenced will look dead for a while, through no fault of their tasks.
        if time.monotonic() < self._last_outage + 2 * roster.ALIVE_SECONDS:
            return
        if begun_by and begun_by not in live.workers:
            self._count_failure(order, begun_by, "the worker died while running it")
        elif all(
            seen < order.sent - AUDIT_SECONDS for name, seen in self._last_seen.items() if name not in live.workers
        ):
            self._count_undelivered(order, begun_by or "a live worker", "a task or its result was lost in Redis")

    def _send(self) -> None:
        if not (self._unsent and self._willing()):
            return
        with self._broker.sending() as send:
            while self._unsent:
                if (order := self._unsent.popleft()).id in self._open:
                    # If sending fails, no one knows whether it landed. The audit finds out.
                    order.queue, order.sent = self._choose_queue(), time.monotonic()
                    # After a failure it runs alone, so that a crash is not blamed on its neighbours.
                    send(order.queue, order.id, (self.name, order.task, fingerprints(order.task), order.failures > 0))

    def _choose_queue(self) -> str:
        willing = self._willing()
        if len(willing) == len(self._slots):
            return SHARED_QUEUE
        load = Counter(order.queue for order in self._open.values())
        return own_queue(min(willing, key=lambda worker: load[own_queue(worker)] / willing[worker]))

    def _handle_setback(self, reply: Reply) -> None:
        if not (order := self._open.get(reply.id)) or not order.queue:
            return
        if reply.outcome == "failed":
            self._count_failure(order, reply.worker, reply.reason)
        elif reply.outcome == "undelivered":
            self._count_undelivered(order, reply.worker, reply.reason)
        elif reply.outcome == "postponed":
            self._postponed = f"{reply.worker}: {reply.reason}"
        elif reply.worker not in self._job.refusals:
            log.warning("%s refuses this job: %s", reply.worker, reply.reason)
            self._job.refusals[reply.worker] = reply.reason
        self._send_again(order)

    def _count_undelivered(self, order: _Order, worker: str, cause: str) -> None:
        cause = f"{cause.rstrip('.')}. Check Redis's maxmemory and the link, or give a smaller --shard-size."
        order.trouble = f"{worker}: {cause}"
        self._count_failure(order, worker, cause)

    def _count_failure(self, order: _Order, worker: str, cause: str) -> None:
        order.failures += 1
        if order.failures >= MAX_FAILURES:
            raise SiptsError(
                f"'{order.task.sequence}' failed {order.failures} times on shard {order.task.shard[:12]}, "
                f"last on {worker}: {cause}"
            )

    def _send_again(self, order: _Order) -> None:
        order.queue = None
        self._audit.forget(order.id)
        self._unsent.append(order)

    def _willing(self) -> dict[str, int]:
        return {worker: slots for worker, slots in self._slots.items() if worker not in self._job.refusals}

    def _undelivered(self) -> str | None:
        return next((order.trouble for order in self._open.values() if order.trouble), None)

    def _note(self) -> str | None:
        if self._outage or self._willing():
            return self._outage or self._postponed or self._undelivered()
        for worker in self._slots:
            return f"waiting for workers, as {worker} refuses: {self._job.refusals[worker]}"
        return "waiting for workers"
