"""Reading HTTP from clients that offer to upgrade to HTTP/2, as `curl --http2` and Java's HttpClient do."""

import asyncio
import logging
import re
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

OFFER = re.compile(rb"\r\nupgrade:", re.IGNORECASE)
COMPLAINTS = "Unsupported upgrade request", "No supported WebSocket library"


class ParserChooser(asyncio.Protocol):
    """Uvicorn's fast parser drops the body of a request with such an offer, so that connection gets its slower one."""

    def __init__(self, **uvicorns_arguments: Any) -> None:
        self._arguments = uvicorns_arguments
        self._parser = _NOT_CHOSEN

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        if self._parser is _NOT_CHOSEN:
            kind = H11Protocol if OFFER.search(data.partition(b"\r\n\r\n")[0]) else HttpToolsProtocol
            self._parser = kind(**self._arguments)
            self._parser.connection_made(self._transport)
        self._parser.data_received(data)

    def pause_writing(self) -> None:
        self._parser.pause_writing()

    def resume_writing(self) -> None:
        self._parser.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._parser.connection_lost(error)


_NOT_CHOSEN = asyncio.Protocol()


def decline_offers_quietly() -> None:
    """Declining is no fault, and the log would get two lines for every request."""
    logging.getLogger("uvicorn.error").addFilter(lambda record: not str(record.msg).startswith(COMPLAINTS))
