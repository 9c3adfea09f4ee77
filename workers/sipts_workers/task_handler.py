"""What a worker does with one task: check that it may run it, compute it, and answer."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sipts.engine.tasks import Result, Task
from sipts.errors import SiptsError
from sipts_store import NotFound, Outage
from sipts_workers import task_format
from sipts_workers.broker import Broker
from sipts_workers.messages import Reply
from sipts_workers.reply_delivery import ReplySender
from sipts_workers.task_format import WorkerUnfit

OUTAGE_PAUSE = 1.0

log = logging.getLogger(__name__)


class TaskHandler:
    def __init__(self, broker: Broker, evaluate: Callable[[Task], Result], name: str, slots: int) -> None:
        self._sender, self._evaluate, self._name, self._slots = ReplySender(broker, name), evaluate, name, slots
        self._free, self._one_taker_at_a_time = threading.Semaphore(slots), threading.Lock()

    def handle(self, id: str, run: str, packed_task: Any, alone: bool) -> bool:
        """Whether it delivered a result. Without Redis it gives up, and the job finds the task lost."""
        try:
            with self._taking_slots(self._slots if alone else 1):
                self._sender.mark_begun(id)
                reply = self._answer(id, packed_task)
                return self._sender.send(run, reply) and reply.outcome == "done"
        except Outage as outage:
            log.warning("Dropped a task. %s", outage)
            return False

    def _answer(self, id: str, packed_task: Any) -> Reply:
        label = "a task"
        try:
            label = task_format.label(task := task_format.unpack(packed_task))
            return Reply(id, self._name, "done", result=self._evaluate(task))
        except Outage as outage:
            time.sleep(OUTAGE_PAUSE)  # The task comes straight back, so this sets the pace of the retries.
            return Reply(id, self._name, "postponed", str(outage))
        except (WorkerUnfit, NotFound) as error:
            reason = str(error) if isinstance(error, WorkerUnfit) else "its database lacks the job's images"
            log.warning("Refused %s: %s.", label, reason)
            return Reply(id, self._name, "refused", reason)
        except Exception as error:
            expected_error = isinstance(error, SiptsError)
            cause = str(error) if expected_error else f"{type(error).__name__}: {error}"
            log.error("Failed at %s: %s", label, cause, exc_info=not expected_error)
            return Reply(id, self._name, "failed", cause)

    @contextmanager
    def _taking_slots(self, slots: int) -> Iterator[None]:
        with self._one_taker_at_a_time:
            for _ in range(slots):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(slots)
