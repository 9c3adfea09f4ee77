"""`sipts orchestrator` and `sipts db`: running an installation."""

import logging
import signal
import threading
from typing import Annotated

import typer

from sipts_cli import options
from sipts_cli.output import say
from sipts_cli.progress import announce_compiling

db = typer.Typer(help="Look after the database.")


def orchestrator(
    jobs: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="The most jobs to run at once.")] = 8,
    threads: options.Threads = None,
) -> None:
    """Run queued jobs, and take over those whose process died, until stopped."""
    from sipts_orchestrator.outages import patiently
    from sipts_orchestrator.running import orchestrate
    from sipts_workers.runners import open_runners

    logging.basicConfig(format="%(asctime)s %(message)s")
    log = logging.getLogger("sipts_orchestrator")
    log.setLevel(logging.INFO)
    announce_compiling()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with patiently(options.connect) as store, open_runners(store, threads) as runners:
            log.info("Running the jobs in %s.", store.location)
            orchestrate(store, runners, threading.Event(), jobs)
    except KeyboardInterrupt:
        log.info("Stopped. Unfinished jobs are back in the queue.")


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this version of sipts."""
    import sipts_store
    from sipts_migrations import REVISIONS

    location, before = sipts_store.upgrade()
    change = "is already at" if before == REVISIONS[-1] else "is now at"
    say(f"The database at {location} {change} revision {REVISIONS[-1]}.")
