"""Running an app on Uvicorn."""

import asyncio

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sipts_web.connections import ConnectionLimits
from sipts_web.http2_offers import ParserChooser, decline_offers_quietly


def make_server(app: ASGIApp, *, websockets: bool, shutdown_seconds: int) -> uvicorn.Server:
    """With WebSockets it is for browsers. Without, it is for programs, some of which offer HTTP/2."""
    limits = ConnectionLimits()
    protocol: type[asyncio.Protocol] = HttpToolsProtocol if websockets else ParserChooser
    decline_offers_quietly()
    config = uvicorn.Config(
        limits.app(app),
        http=limits.protocol(protocol),
        ws="auto" if websockets else "none",
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=shutdown_seconds,
    )
    return uvicorn.Server(config)
