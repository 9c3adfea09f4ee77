"""Closing the connections that keep a server waiting, so that they cannot use up its file descriptors or memory.

Uvicorn times only the pause after a response, and waits for ever on a client that is silent, slow or does not read.
"""

import asyncio
import heapq
import sys
from dataclasses import dataclass
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEAD_SECONDS = 10
"""How long a request's headers may take, from the connection's start or from the last response."""
HEAD_BYTES = 1 << 20
STALL_SECONDS = 60
"""How long a client may take over each PROGRESS_BYTES of a body, or go without reading a response."""
PROGRESS_BYTES = 16 << 10
TICK_SECONDS = 1.0
OPEN_FILES = 10_240
"""The most that macOS grants. A quarter are left for databases, images and connections that are being closed."""


@dataclass(eq=False)
class _Connection:
    transport: asyncio.Transport
    requests: int = 0
    """How many are being answered."""
    has_asked: bool = False
    owes_body: bool = False
    waited: float = 0
    """For the client, since it last made progress."""
    head_bytes: int = 0
    unsent_bytes: int = 0

    @property
    def patience(self) -> float | None:
        """How long to wait for the client, or None if it is the one that waits."""
        if self.owes_body or self.transport.get_write_buffer_size():
            return STALL_SECONDS
        return None if self.requests else HEAD_SECONDS

    def is_overdue_after_tick(self) -> bool:
        unsent_before, self.unsent_bytes = self.unsent_bytes, self.transport.get_write_buffer_size()
        if self.unsent_bytes < unsent_before:
            self.waited = 0
        if (patience := self.patience) is None:
            return False
        self.waited += TICK_SECONDS
        return self.waited > patience


class ConnectionLimits:
    """Give Uvicorn both `protocol(...)`, which sees connections, and `app(...)`, which sees what they are doing."""

    def __init__(self) -> None:
        self._most = _allow_open_files() * 3 // 4
        self._open: dict[tuple[Any, Any], _Connection] = {}
        """By the addresses of the two ends, oldest first."""
        self._ticking = False

    def protocol(self, base: type[asyncio.Protocol]) -> type[asyncio.Protocol]:
        limits = self

        class Limited(base):  # type: ignore[valid-type, misc]
            def connection_made(self, transport: asyncio.Transport) -> None:
                super().connection_made(transport)
                self.__ends, self.__connection = _ends(transport), _Connection(transport)
                limits._admit(self.__ends, self.__connection)

            def data_received(self, data: bytes) -> None:
                if not (connection := self.__connection).requests:
                    connection.head_bytes += len(data)
                if connection.head_bytes > HEAD_BYTES:
                    connection.transport.abort()
                else:
                    super().data_received(data)

            def connection_lost(self, error: Exception | None) -> None:
                limits._open.pop(self.__ends, None)
                super().connection_lost(error)

        return Limited

    def app(self, inner: ASGIApp) -> ASGIApp:
        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            ends = scope.get("client"), scope.get("server")
            if scope["type"] == "http" and (connection := self._open.get(ends)):
                return await _answer(connection, inner, scope, receive, send)
            self._open.pop(ends, None)  # Uvicorn pings a WebSocket, and closes one that does not answer.
            await inner(scope, receive, send)

        return limited

    def _admit(self, ends: tuple[Any, Any], newcomer: _Connection) -> None:
        if len(self._open) >= self._most:
            self._make_room()
        self._open[ends] = newcomer
        if not self._ticking:
            self._tick_later()

    def _make_room(self) -> None:
        """Close those that have kept us waiting longest. A tenth go at once, so that few newcomers cost a search."""
        waited_for = {ends: (c.waited, not c.has_asked) for ends, c in self._open.items() if c.patience is not None}
        for ends in heapq.nlargest(self._most // 10 + 1, waited_for, key=waited_for.__getitem__):
            self._open.pop(ends).transport.abort()

    def _tick_later(self) -> None:
        """One timer serves all, and time in which the server itself is too busy to tick counts against no one."""
        self._ticking = bool(self._open)
        if self._ticking:
            asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        for ends in [ends for ends, connection in self._open.items() if connection.is_overdue_after_tick()]:
            self._open.pop(ends).transport.abort()
        self._tick_later()


async def _answer(connection: _Connection, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    more_body, progress = True, 0

    async def timed_receive() -> Message:
        nonlocal more_body, progress
        connection.owes_body = more_body
        try:
            message = await receive()
        finally:
            connection.owes_body = False
        more_body, progress = message.get("more_body", False), progress + len(message.get("body", b""))
        if progress >= PROGRESS_BYTES:
            connection.waited = progress = 0
        return message

    connection.requests += 1
    connection.has_asked, connection.waited = True, 0
    try:
        await app(scope, timed_receive, send)
    finally:
        connection.requests -= 1
        connection.waited = 0
        # The rest of a refused body is read and dropped, since many clients look at no answer before it is sent.
        connection.head_bytes = -int(dict(scope["headers"]).get(b"content-length", 0)) if more_body else 0


def _ends(transport: asyncio.Transport) -> tuple[Any, Any]:
    """As an ASGI scope gives its client and server."""
    client, server = (transport.get_extra_info(end) for end in ("peername", "sockname"))
    return client and client[:2], server and server[:2]


def _allow_open_files() -> int:
    """Raise this process's limit from the usual 1,024, if it may, and say how many files to count on."""
    if sys.platform == "win32":
        return OPEN_FILES
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    now, most = (OPEN_FILES if limit == resource.RLIM_INFINITY else min(limit, OPEN_FILES) for limit in limits)
    if now < most:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, limits[1]))
    return most
