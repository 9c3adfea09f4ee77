"""What every request goes through. Plain ASGI, since Starlette's request-based kind costs more than a verdict."""

import hmac
import os
import time
from dataclasses import dataclass

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sipts_service.metrics import Metrics
from sipts_service.replies import refusal
from sipts_web.settings import ServerSettings

OPEN_PATH = "/healthz"


@dataclass(frozen=True)
class AccessCheck:
    app: ASGIApp
    settings: ServerSettings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal(scope) if scope["type"] == "http" else None
        await (refused or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if not self.settings.token:  # A web page cannot send a token that it does not know.
            origin = headers[b"origin"].decode("latin-1") if b"origin" in headers else None
            why = self.settings.cross_site_refusal(headers.get(b"host", b"").decode("latin-1"), origin)
            return refusal(*why) if why else None
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), os.fsencode(self.settings.token))
        if known or scope["path"] == OPEN_PATH:
            return None
        return refusal(401, "send SIPTS_TOKEN as a bearer token", headers={"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class RequestTimer:
    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.app(scope, receive, watch)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path", "other")
                self.metrics.requests.labels(route, status).observe(time.perf_counter() - began)
