"""Putting the service together and running it."""

import gc
import logging

import uvicorn

from sipts_service import limits, storage
from sipts_service.app import make_app
from sipts_service.connections import ConnectionLimits
from sipts_service.following import Follower
from sipts_service.metrics import Metrics
from sipts_service.monitor import Monitor
from sipts_service.protocol import ParserChooser, decline_offers_quietly
from sipts_service.site import Site

log = logging.getLogger(__name__)


def run(model: str, site: Site) -> None:
    """Serve until interrupted. The first line on stderr that starts with "Serving" gives the address."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    metrics = Metrics()
    follower = Follower(*storage.find(model), metrics)
    app = make_app(follower, Monitor(storage.event_writer(), metrics), metrics, site)
    connections = ConnectionLimits()
    decline_offers_quietly()
    config = uvicorn.Config(
        connections.app(app),
        lifespan="on",
        http=connections.protocol(ParserChooser),
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=limits.UPLOAD_SECONDS,
    )
    listener, url = site.listen()
    gc.freeze()  # Or each full collection would stall every request while it walks all that was imported.
    with listener:
        log.info("Serving %r at %s%s", follower.served.label, url, "" if site.token else " (try it in a browser)")
        uvicorn.Server(config).run([listener])
