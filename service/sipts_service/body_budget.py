"""Reading requests' bodies within one budget of memory. Each is charged for what has arrived, not what it promises."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from sipts_service import limits

CHECK_SECONDS = 0.5


class BodyBudget:
    def __init__(self) -> None:
        self.held_bytes = 0
        self.waiting = 0
        """How many bodies wait for room."""
        self._long_bodies: dict[Body, None] = {}
        """Oldest first."""
        self._freed = asyncio.Event()

    @contextmanager
    def body_of(self, request: Request) -> Iterator["Body"]:
        """Keep this open from before reading the body until its bytes are no longer needed."""
        body = Body(request, self)
        try:
            yield body
        finally:
            self._long_bodies.pop(body, None)
            self.held_bytes -= body.length
            self._freed.set()

    async def room_for_more_of(self, body: "Body") -> None:
        """The oldest few may always go on, or else bodies that are each half read could wait for each other."""
        self._long_bodies[body] = None
        self.waiting += 1
        try:
            while self.held_bytes > limits.HELD_BODY_BYTES and body not in islice(
                self._long_bodies, limits.JUDGING_THREADS
            ):
                self._freed.clear()
                await self._freed.wait()
        finally:
            self.waiting -= 1


class Body:
    def __init__(self, request: Request, budget: BodyBudget) -> None:
        self.request, self._budget = request, budget
        self.length = 0
        self._waited = 0.0
        """For the client, in all."""
        self._lag = 0.0
        """How many seconds it is behind the pace that is asked of it while others wait."""

    async def read(self, take: Callable[[bytes], object]) -> None:
        headers = dict(self.request.scope["headers"])
        _check_length(declared := int(headers.get(b"content-length", 0)))
        # A small body keeps nobody waiting, so it is spared the cost of a timer. Its connection has a limit of its own.
        is_small = declared <= limits.SMALL_BODY_BYTES and b"transfer-encoding" not in headers
        receive = self.request.receive if is_small else self._receive_in_time
        more = True
        while more:
            if self.length > limits.SMALL_BODY_BYTES:
                await self._budget.room_for_more_of(self)
            if (message := await receive())["type"] == "http.disconnect":
                raise HTTPException(400, "the body is cut short")
            chunk, more = message.get("body", b""), message.get("more_body", False)
            self.length += len(chunk)
            self._budget.held_bytes += len(chunk)
            self._lag = max(self._lag - len(chunk) / limits.PACE_BYTES, 0)
            _check_length(self.length)
            take(chunk)

    async def _receive_in_time(self) -> Message:
        while True:
            if self._waited > limits.UPLOAD_SECONDS:
                raise HTTPException(408, f"the body did not arrive within {limits.UPLOAD_SECONDS} s")
            if self._lag > limits.LAG_SECONDS and self._budget.waiting and self.length > limits.SMALL_BODY_BYTES:
                raise HTTPException(408, "the body came too slowly while others waited for its memory")
            began = time.monotonic()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(CHECK_SECONDS):
                        return await self.request.receive()
            finally:
                waited = min(time.monotonic() - began, CHECK_SECONDS)  # Any more was the service's own delay.
                self._waited, self._lag = self._waited + waited, self._lag + waited


def _check_length(length: int) -> None:
    if length > limits.MAX_BODY_BYTES:
        raise HTTPException(413, f"the body is larger than the limit of {limits.MAX_BODY_BYTES >> 20} MiB")
