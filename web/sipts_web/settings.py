"""Where a server listens, and whom it answers."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from sipts.errors import SiptsError


@dataclass(frozen=True)
class ServerSettings:
    host: str = "127.0.0.1"
    port: int = 0
    token: str = ""
    """With none, the server is for this machine alone."""

    @classmethod
    def from_environment(cls, host: str, port: int, risk: str) -> Self:
        """`risk` says why an address other than loopback needs a token."""
        settings = cls(host, port, os.environ.get("SIPTS_TOKEN", "").strip())
        _, (address, *_) = settings._resolve()
        if not (settings.token or ipaddress.ip_address(address).is_loopback):
            raise SiptsError(f"Set SIPTS_TOKEN to listen on {host}: {risk}.")
        return settings

    def listen(self) -> tuple[socket.socket, str]:
        """A listening socket, and its URL."""
        family, address = self._resolve()
        try:
            listener = socket.create_server(address, family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise SiptsError(f"Cannot listen on {self.host} port {self.port}: {reason}.") from error
        return listener, f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{listener.getsockname()[1]}"

    def cross_site_refusal(self, host: str, origin: str | None) -> tuple[int, str] | None:
        """The status and the reason, if a request with these headers may come from another site's web page."""
        # A page can point its own domain at 127.0.0.1, but its requests then still name that domain.
        if not (self.token or _is_local(host, self.host)):
            return 421, "without SIPTS_TOKEN, only requests for localhost or a loopback address are answered"
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return 403, "requests from another site's pages are refused"
        return None

    def _resolve(self) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
        try:
            family, *_, address = min(socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM))  # IPv4 first.
        except (OSError, UnicodeError) as error:
            raise SiptsError(f"{self.host!r} is not an address of this machine ({error}).") from error
        return family, address


@lru_cache(64)
def _is_local(host: str, own_name: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", own_name.lower()) or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
