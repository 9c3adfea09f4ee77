"""Putting the service together and running it."""

import gc
import ipaddress
import logging
import os
import socket

import uvicorn

from sipts.errors import SiptsError
from sipts_service import limits, storage
from sipts_service.app import make_app
from sipts_service.following import Follower
from sipts_service.metrics import Metrics
from sipts_service.middleware import Access
from sipts_service.monitor import Monitor

log = logging.getLogger(__name__)


def run(model: str, host: str, port: int) -> None:
    """Serve until interrupted. The first line on stderr that starts with "Serving" gives the address."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4, given the choice.
    except (OSError, UnicodeError) as error:
        raise SiptsError(f"{host!r} is not an address of this machine ({error}).") from error
    access = access_for(host, str(address[0]))
    metrics = Metrics()
    follower = Follower(*storage.find(model), metrics)
    app = make_app(follower, Monitor(storage.event_writer(), metrics), metrics, access)
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=limits.UPLOAD_SECONDS,
    )
    try:
        listener = socket.create_server(address, family=family, backlog=config.backlog)
    except OSError as error:
        raise SiptsError(f"Cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}.") from error
    gc.freeze()  # Or each full collection would stall every request while it walks all that was imported.
    with listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("Serving %r at %s (try it at /docs).", follower.served.label, url)
        uvicorn.Server(config).run([listener])


def access_for(host: str, address: str) -> Access:
    """The rules for listening on `host`, which resolves to `address`."""
    token = os.fsencode(os.environ.get("SIPTS_TOKEN", "")).strip()
    if ipaddress.ip_address(address).is_loopback:
        return Access(token, loopback_name=host)
    if not token:
        raise SiptsError(f"Set SIPTS_TOKEN to listen on {host}: scores guide an attacker who can reach the service.")
    return Access(token)
