"""Putting the dashboard together and running it.

Streamlit's own launcher is not used: it is what prompts for an email and asks an outside service for this machine's IP.
"""

import logging
import signal
from contextlib import closing, suppress

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sipts_dashboard import app, installation, theme
from sipts_dashboard.access import Gate
from sipts_dashboard.folders import Folders
from sipts_orchestrator.assembly import Workshops
from sipts_orchestrator.running import in_background
from sipts_service.connections import ConnectionLimits
from sipts_service.site import Site
from sipts_store import open_store

MAX_UPLOAD_MB = 1024

OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.disableDataExport": True,  # It would export only the loaded rows, and not guard against formulas.
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "logger.enableRich": False,
    "logger.level": "warning",
    "runner.postScriptGC": False,  # A full collection after each refresh would stall the searches in this process.
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": MAX_UPLOAD_MB,
}

log = logging.getLogger(__name__)


def run(site: Site) -> None:
    """Serve, and run jobs, until interrupted. The line on stderr that starts with "The dashboard" gives the address."""
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    listener, url = site.listen()
    pages = st.App(app.main, on_script_error=app.apologise)
    load_config_options(OPTIONS | theme.OPTIONS)
    connections = ConnectionLimits()
    config = uvicorn.Config(
        connections.app(Gate(pages, site)),
        http=connections.protocol(HttpToolsProtocol),
        lifespan="on",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=3,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that running jobs go back to the queue.
    with (
        suppress(KeyboardInterrupt),
        listener,
        open_store() as store,
        in_background(store) as runners,
        closing(Workshops(store, runners)) as workshops,
        installation.use(installation.Installation(store, runners, workshops, Folders.configured(not site.token))),
    ):
        log.info("The dashboard is at %s", url)
        uvicorn.Server(config).run([listener])
