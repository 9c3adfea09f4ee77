"""What a worker does with one order: check that it may, compute it, and answer."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from sipts.engine.tasks import Result, Task, fingerprint
from sipts.errors import SiptsError
from sipts.sequences import NOTHING
from sipts_store import NotFound, Outage
from sipts_workers.broker import Broker
from sipts_workers.delivery import ReplySender
from sipts_workers.messages import Reply

OUTAGE_PAUSE = 1.0

log = logging.getLogger(__name__)


class Refusal(SiptsError):
    """Another worker may be able to do it."""


class Desk:
    def __init__(self, broker: Broker, evaluate: Callable[[Task], Result], name: str, slots: int) -> None:
        self._sender, self._evaluate, self._name, self._slots = ReplySender(broker, name), evaluate, name, slots
        self._free, self._turnstile = threading.Semaphore(slots), threading.Lock()

    def handle(self, id: str, run: str, task: Task, expected: Mapping[str, str], alone: bool) -> bool:
        """Whether it delivered a result. Without Redis it gives up, and the job finds the task lost."""
        try:
            with self._taking(self._slots if alone else 1):
                self._sender.mark_begun(id)
                reply = self._answer(id, task, expected)
                return self._sender.send(run, reply) and reply.outcome == "done"
        except Outage as outage:
            log.warning("Dropped a task. %s", outage)
            return False

    def _answer(self, id: str, task: Task, expected: Mapping[str, str]) -> Reply:
        try:
            _check_code(task, expected)
            return Reply(id, self._name, "done", result=self._evaluate(task))
        except Outage as outage:
            time.sleep(OUTAGE_PAUSE)  # The task comes straight back, so this sets the pace of the retries.
            return Reply(id, self._name, "postponed", str(outage))
        except (Refusal, NotFound) as error:
            reason = str(error) if isinstance(error, Refusal) else "its database lacks the job's images"
            log.warning("Refused '%s': %s.", task.sequence, reason)
            return Reply(id, self._name, "refused", reason)
        except Exception as error:
            expected_error = isinstance(error, SiptsError)
            cause = str(error) if expected_error else f"{type(error).__name__}: {error}"
            log.error("'%s' failed: %s", task.sequence, cause, exc_info=not expected_error)
            return Reply(id, self._name, "failed", cause)

    @contextmanager
    def _taking(self, slots: int) -> Iterator[None]:
        with self._turnstile:
            for _ in range(slots):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(slots)


def _check_code(task: Task, expected: Mapping[str, str]) -> None:
    for name, theirs in expected.items():
        what = f"the {task.method} method" if name == NOTHING else f"the filter {name}"
        try:
            ours = fingerprint(task.method, name)
        except (SiptsError, KeyError):
            raise Refusal(f"{what} is not installed there") from None
        if ours != theirs:
            raise Refusal(f"{what} gives other results there; install the same versions everywhere")
