"""Putting the service together and running it."""

import gc
import logging

from sipts_service import limits, storage
from sipts_service.app import make_app
from sipts_service.event_recorder import EventRecorder
from sipts_service.metrics import Metrics
from sipts_service.served_model import ModelFollower
from sipts_web.server import make_server
from sipts_web.settings import ServerSettings

log = logging.getLogger(__name__)


def run(model: str, settings: ServerSettings) -> None:
    """Serve until interrupted. The first line on stderr that starts with "Serving" gives the address."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    metrics = Metrics()
    follower = ModelFollower(*storage.find_model(model), metrics)
    app = make_app(follower, EventRecorder(storage.event_writer(), metrics), metrics, settings)
    server = make_server(app, websockets=False, shutdown_seconds=limits.UPLOAD_SECONDS)
    listener, url = settings.listen()
    gc.freeze()  # Or each full collection would stall every request while it walks all that was imported.
    with listener:
        log.info("Serving %r at %s%s", follower.served.label, url, "" if settings.token else " (try it in a browser)")
        server.run([listener])
