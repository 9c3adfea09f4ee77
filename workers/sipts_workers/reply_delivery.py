"""Getting replies from a worker to their job, over a link of any speed and through a Redis that may be full.

A reply goes on the job's list, its inbox. A long one first goes to a list of its own in pieces, so that Redis's timeout
bounds each piece and not the whole, and the inbox gets only that list's name.
"""

import json
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis import Redis
from redis.client import Pipeline

from sipts_store import Outage
from sipts_workers.broker import Broker
from sipts_workers.messages import KEEP_SECONDS, Reply, begun_key, inbox_key

SMALLEST_PIECE, LARGEST_PIECE = 16 << 10, 8 << 20
PIECE_SECONDS = 0.5
"""What a piece should take: far within the timeout, and little enough to let heartbeats through."""
RETRY_SECONDS, RETRY_PAUSE = 4.0, 0.25
BEGUN_SECONDS = 86400
IN_PIECES = b"pieces "
"""No reply starts so."""

log = logging.getLogger(__name__)


class ReplySender:
    """One for a worker, whose threads share its link."""

    def __init__(self, broker: Broker, worker: str) -> None:
        self._broker, self._worker = broker, worker
        self._piece_bytes = SMALLEST_PIECE

    def mark_begun(self, task: str) -> None:
        self._persist(lambda: self._broker.redis.set(begun_key(task), self._worker, ex=BEGUN_SECONDS))

    def send(self, run: str, reply: Reply) -> bool:
        """Whether it arrived. If not, the job is told why, and if even that fails this raises Outage."""
        data = reply.to_bytes()
        try:
            self._persist(lambda: self._send(run, reply.id, data))
        except Outage as outage:
            why = f"a result of {len(data) / 1e6:.1f} MB could not be delivered. {outage}"
            log.warning("Gave up on a task: %s", why)
            with self._broker.errors_as_outages():
                self._post(run, reply.id, Reply(reply.id, self._worker, "undelivered", why).to_bytes())
            return False
        return True

    def _persist(self, action: Callable[[], object]) -> None:
        """A full Redis has room again once the job has collected other replies."""
        deadline = None
        while True:
            try:
                with self._broker.errors_as_outages():
                    action()
                return
            except Outage:
                self._piece_bytes = SMALLEST_PIECE
                deadline = deadline or time.monotonic() + RETRY_SECONDS
                if time.monotonic() > deadline:
                    raise
            time.sleep(RETRY_PAUSE)

    def _send(self, run: str, task: str, data: bytes) -> None:
        if len(data) <= self._piece_bytes:
            return self._post(run, task, data)
        key, rest = f"sipts:pieces:{secrets.token_hex(8)}", memoryview(data)
        try:
            while rest:
                began, size = time.monotonic(), self._piece_bytes
                piece, rest = rest[:size], rest[size:]
                self._append(key, piece).execute()
                self._adapt(len(piece), time.monotonic() - began)
            self._post(run, task, IN_PIECES + json.dumps([key, len(data)]).encode())
        except BaseException:
            with suppress(Outage), self._broker.errors_as_outages():
                self._broker.redis.delete(key)
            raise

    def _post(self, run: str, task: str, data: bytes) -> None:
        together = self._append(inbox_key(run), data)
        together.delete(begun_key(task))
        together.execute()

    def _append(self, key: str, data: bytes | memoryview) -> Pipeline:
        together = self._broker.redis.pipeline()
        together.rpush(key, data)
        together.expire(key, KEEP_SECONDS)
        return together

    def _adapt(self, sent_bytes: int, seconds: float) -> None:
        if seconds > PIECE_SECONDS:
            self._piece_bytes = max(sent_bytes // 2, SMALLEST_PIECE)
        elif seconds < PIECE_SECONDS / 2:
            self._piece_bytes = min(max(self._piece_bytes, 2 * sent_bytes), LARGEST_PIECE)


def collect(redis: Redis, run: str, most: int, wait_seconds: float) -> tuple[list[Reply], bool]:
    """The next replies to a run, and whether they were all. One whose pieces Redis has dropped is left out."""
    popped: Any = redis.blmpop(wait_seconds, 1, inbox_key(run), direction="LEFT", count=most)
    entries = popped[1] if popped else []
    whole = (_joined(redis, entry) if entry.startswith(IN_PIECES) else entry for entry in entries)
    return [Reply.from_bytes(data) for data in whole if data], len(entries) < most


def _joined(redis: Redis, entry: bytes) -> bytes | None:
    key, length = json.loads(entry.removeprefix(IN_PIECES))
    pieces: Any = redis.lrange(key, 0, -1)
    redis.delete(key)
    return data if len(data := b"".join(pieces)) == length else None
