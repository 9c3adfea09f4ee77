"""Putting the dashboard together and running it.

Streamlit's own launcher is not used: it is what prompts for an email and asks an outside service for this machine's IP.
"""

import ipaddress
import logging
import os
import signal
import socket
from contextlib import closing, suppress

import streamlit as st
import uvicorn
from streamlit.web.bootstrap import load_config_options

from sipts.errors import SiptsError
from sipts_dashboard import app, installation, theme
from sipts_dashboard.access import Gate
from sipts_dashboard.folders import Folders
from sipts_orchestrator.assembly import Workshops
from sipts_orchestrator.running import in_background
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


def run(host: str, port: int) -> None:
    """Serve, and run jobs, until interrupted. The line on stderr that starts with "The dashboard" gives the address."""
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4, given the choice.
    except (OSError, UnicodeError) as error:
        raise SiptsError(f"{host!r} is not an address of this machine ({error}).") from error
    local, token = ipaddress.ip_address(address[0]).is_loopback, os.environ.get("SIPTS_TOKEN", "").strip()
    if not (local or token):
        raise SiptsError(f"Set SIPTS_TOKEN to listen on {host}: whoever opens the dashboard can download every SIPTS.")
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise SiptsError(f"Cannot listen on {host} port {port}: {os.strerror(error.errno or 0)}.") from error

    pages = st.App(app.main, on_script_error=app.apologise)
    load_config_options(OPTIONS | theme.OPTIONS)
    config = uvicorn.Config(
        Gate(pages, token, loopback_name=host if local else None),
        lifespan="on",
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
        installation.use(installation.Installation(store, runners, workshops, Folders.configured(local))),
    ):
        log.info("The dashboard is at http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        uvicorn.Server(config).run([listener])
