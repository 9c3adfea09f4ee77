"""Reading HTTP from clients that offer to upgrade to HTTP/2, as `curl --http2` and Java's HttpClient do."""

import re

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

OFFER = re.compile(rb"\r\nupgrade:", re.IGNORECASE)


class Http(HttpToolsProtocol):
    """The fast parser drops the body of a request with such an offer, so that connection goes to the slower one."""

    _begun = False

    def data_received(self, data: bytes) -> None:
        if self._begun or not OFFER.search(data.partition(b"\r\n\r\n")[0]):
            self._begun = True
            super().data_received(data)
            return
        self.connections.discard(self)
        other = _Declining(self.config, self.server_state, self.app_state)
        other.connection_made(self.transport)
        self.transport.set_protocol(other)
        other.data_received(data)


class _Declining(H11Protocol):
    def _unsupported_upgrade_warning(self) -> None:
        """Declining is no fault, and the log would get two lines for every request."""
