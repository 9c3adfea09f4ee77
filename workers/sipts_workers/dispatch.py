"""The Celery runner: keep a window of tasks in flight, collect their replies, and send again what was lost."""

import itertools
import logging
import math
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sipts.engine.tasks import Result, Task
from sipts.errors import SiptsError
from sipts_store import Outage
from sipts_workers import roster
from sipts_workers.broker import SHARED_QUEUE, Broker, own_queue
from sipts_workers.losses import Audit
from sipts_workers.messages import Reply, begun_key, fingerprints, inbox_key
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
    failures: int = 0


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
        self._blameless_until = 0.0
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
        try:
            with self._broker.reaching():
                live = self._call_the_roll() if time.monotonic() >= self._next_look else None
                self._send()
                replies = self._receive()
                # Only now that the inbox is empty: a worker lets go of a task once it has answered it.
                if live and len(replies) < BATCH:
                    self._recover(live, {reply.id for reply in replies})
            self._outage = None
        except Outage as outage:
            if not self._outage:
                outage.announce_wait(log)
            self._outage, self._next_look = str(outage), 0.0
            # Workers that the outage silenced will look dead for a while, through no fault of their tasks.
            self._blameless_until = time.monotonic() + 2 * roster.ALIVE_SECONDS
            time.sleep(PAUSE)
        return replies

    def _call_the_roll(self) -> Roster:
        live = roster.read(self._redis)
        self._slots = {name: presence.slots for name, presence in live.workers.items()}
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
                if worker and worker.decode() not in live.workers and time.monotonic() >= self._blameless_until:
                    self._count_failure(self._open[id], worker.decode(), "the worker died while running it")
                self._send_again(self._open[id])

    def _send(self) -> None:
        if not (self._unsent and self._willing()):
            return
        with self._broker.sending() as send:
            while self._unsent:
                if (order := self._unsent.popleft()).id in self._open:
                    # If sending fails, no one knows whether it landed. The audit finds out.
                    order.queue = self._choose_queue()
                    # After a failure it runs alone, so that a crash is not blamed on its neighbours.
                    send(order.queue, order.id, (self.name, order.task, fingerprints(order.task), order.failures > 0))

    def _choose_queue(self) -> str:
        willing = self._willing()
        if len(willing) == len(self._slots):
            return SHARED_QUEUE
        load = Counter(order.queue for order in self._open.values())
        return own_queue(min(willing, key=lambda worker: load[own_queue(worker)] / willing[worker]))

    def _receive(self) -> list[Reply]:
        popped: Any = self._redis.blmpop(PAUSE, 1, inbox_key(self.name), direction="LEFT", count=BATCH)
        return [Reply.from_bytes(data) for data in popped[1]] if popped else []

    def _handle_setback(self, reply: Reply) -> None:
        if not (order := self._open.get(reply.id)) or not order.queue:
            return
        if reply.outcome == "failed":
            self._count_failure(order, reply.worker, reply.reason)
        elif reply.outcome == "postponed":
            self._postponed = f"{reply.worker}: {reply.reason}"
        elif reply.worker not in self._job.refusals:
            log.warning("%s refuses this job: %s", reply.worker, reply.reason)
            self._job.refusals[reply.worker] = reply.reason
        self._send_again(order)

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

    def _note(self) -> str | None:
        if self._outage or self._willing():
            return self._outage or self._postponed
        for worker in self._slots:
            return f"waiting for workers, as {worker} refuses: {self._job.refusals[worker]}"
        return "waiting for workers"
