"""Putting the dashboard together and running it.

Streamlit's own launcher is not used: it is what prompts for an email and asks an outside service for this machine's IP.
"""

import logging
import signal
from contextlib import closing, suppress

import streamlit as st
from streamlit.web.bootstrap import load_config_options

from sipts_assembly.assembler_cache import AssemblerCache
from sipts_dashboard import app, installation, theme
from sipts_dashboard.access import AccessCheck
from sipts_dashboard.allowed_folders import Folders
from sipts_orchestrator.running import in_background
from sipts_store import open_store
from sipts_web.server import make_server
from sipts_web.settings import ServerSettings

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


def run(settings: ServerSettings) -> None:
    """Serve, and run jobs, until interrupted. The line on stderr that starts with "The dashboard" gives the address."""
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    listener, url = settings.listen()
    pages = st.App(app.main, on_script_error=app.apologise)
    # Not public. Its files yield to the user's environment variables, and those cannot hold an empty list.
    load_config_options(OPTIONS | theme.OPTIONS)
    server = make_server(AccessCheck(pages, settings), websockets=True, shutdown_seconds=3)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that running jobs go back to the queue.
    with (
        suppress(KeyboardInterrupt),
        listener,
        open_store() as store,
        in_background(store) as runners,
        closing(AssemblerCache(store, runners)) as assemblers,
        installation.use(installation.Installation(store, runners, assemblers, Folders.configured(not settings.token))),
    ):
        log.info("The dashboard is at %s", url)
        server.run([listener])
