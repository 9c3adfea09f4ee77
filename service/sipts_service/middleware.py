"""What every request goes through. Plain ASGI, since Starlette's request-based kind costs more than a verdict."""

import hmac
import ipaddress
import time
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sipts_service.metrics import Metrics
from sipts_service.replies import refusal

OPEN_PATH = "/healthz"


@dataclass(frozen=True)
class Access:
    """Who may use the service."""

    token: bytes = b""
    loopback_name: str | None = None
    """The name or address that the service listens on, if that is loopback."""

    def check(self, scope: Scope) -> Response | None:
        """The refusal, if this request gets one."""
        headers = dict(scope["headers"])
        # A web page can point its own domain at 127.0.0.1, but its requests then still name that domain.
        if self.loopback_name and not _is_local(headers.get(b"host", b""), self.loopback_name):
            return refusal(421, "this service answers only to localhost and loopback addresses")
        if self.token and scope["path"] != OPEN_PATH:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self.token):
                return refusal(401, "send SIPTS_TOKEN as a bearer token", headers={"WWW-Authenticate": "Bearer"})
        return None


@dataclass(frozen=True)
class Gate:
    app: ASGIApp
    access: Access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self.access.check(scope) if scope["type"] == "http" else None
        await (refused or self.app)(scope, receive, send)


@dataclass(frozen=True)
class Timer:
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


@lru_cache(64)
def _is_local(host: bytes, own_name: str) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
        return name in ("localhost", own_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
