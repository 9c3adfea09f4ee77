"""Who may use the dashboard. The gate stands before all of Streamlit, so it guards uploads and downloads too."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sipts_dashboard import sign_in_limit
from sipts_dashboard.sign_in_limit import WrongGuesses
from sipts_web.settings import ServerSettings

COOKIE = "sipts_dashboard"
HEALTH = "/_stcore/health"
MAX_FORM_BYTES = 1 << 14
SIGN_IN = (Path(__file__).with_name("assets") / "sign_in.html").read_text()

POLICY = b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; form-action 'self'; frame-ancestors 'none'"
"""The browser loads nothing from another server, whatever a page holds, and no other site may frame a page."""


class AccessCheck:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app, self.settings = app, settings
        self._wrong_guesses = WrongGuesses()
        self._cookie = self._cookie_with(secrets.token_hex(16))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (b"content-security-policy", POLICY)]
            await send(message)

        answer = None if scope["type"] == "lifespan" else await self._answer(scope, receive)
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (answer or self.app)(scope, receive, with_policy)

    async def _answer(self, scope: Scope, receive: Receive) -> Response | None:
        """What a request gets in place of the dashboard, if it may not pass."""
        connection = HTTPConnection(scope)
        # Streamlit would admit any port of localhost, and would look up this machine's public IP to judge the rest.
        if why := self.settings.cross_site_refusal(
            connection.headers.get("host", ""), connection.headers.get("origin")
        ):
            return PlainTextResponse(f"sipts: {why[1]}.", why[0])
        if not self.settings.token or scope["path"] == HEALTH or self._is_signed_in(connection):
            return None
        if scope.get("method") == "POST":
            return await self._sign_in(Request(scope, receive))
        return _sign_in_page("")

    async def _sign_in(self, request: Request) -> Response:
        body = b""
        with suppress(ClientDisconnect):
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_FORM_BYTES:
                    break
        if self._wrong_guesses.too_many(_address(request)):
            return _sign_in_page(
                "Too many wrong tokens. Try again in a minute.", 429, {"Retry-After": str(sign_in_limit.SECONDS)}
            )
        [given, *_] = parse_qs(body.decode(errors="replace")).get("token", [""])
        if not _same(given.strip(), self.settings.token):
            self._wrong_guesses.add(_address(request))
            return _sign_in_page("That is not the token.")
        view = request.url
        response = RedirectResponse(f"/{view.path.lstrip('/')}?{view.query}".rstrip("?"), 303)
        over_tls = request.headers.get("origin", "").startswith("https:")  # Behind a proxy, only the browser knows.
        response.set_cookie(COOKIE, self._cookie, httponly=True, secure=over_tls)
        return response

    def _is_signed_in(self, connection: HTTPConnection) -> bool:
        """This process's own cookie cannot be guessed, so it always passes. Any other could be a test of a token."""
        if _same(cookie := connection.cookies.get(COOKIE, ""), self._cookie):
            return True
        if not cookie or self._wrong_guesses.too_many(_address(connection)):
            return False
        if _same(cookie, self._cookie_with(cookie.partition(".")[0])):  # It is from before a restart.
            return True
        self._wrong_guesses.add(_address(connection), cookie)
        return False

    def _cookie_with(self, salt: str) -> str:
        """Not the token itself, which also opens the service: a browser sends cookies to every port of a host."""
        return f"{salt}.{hmac.new(os.fsencode(self.settings.token), f'{COOKIE} {salt}'.encode(), 'sha256').hexdigest()}"


def _address(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else ""


def _sign_in_page(problem: str, status: int = 401, headers: dict[str, str] | None = None) -> Response:
    return HTMLResponse(SIGN_IN.replace("{problem}", problem), status, headers)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(os.fsencode(given), os.fsencode(secret))
