"""`sipts orchestrator`, `sipts worker` and `sipts db`: running an installation."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sipts.errors import SiptsError
from sipts_cli import options
from sipts_cli.output import say
from sipts_cli.progress import announce_compiling

HealthFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Touch this file every second while all is well.")
]

db = typer.Typer(help="Look after the database.")


def orchestrator(
    jobs: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="The most jobs to run at once.")] = 8,
    threads: options.Threads = None,
    health_file: HealthFile = None,
) -> None:
    """Run queued jobs, and take over those whose process died, until stopped."""
    from sipts_orchestrator.outages import patiently
    from sipts_orchestrator.running import orchestrate
    from sipts_workers.runners import open_runners

    log, healthy = _start_daemon(), _toucher(health_file)
    try:
        with patiently(options.connect) as store, open_runners(store, threads) as runners:
            log.info("Running the jobs in %s.", store.location)
            orchestrate(store, runners, threading.Event(), jobs, healthy)
    except KeyboardInterrupt:
        log.info("Stopped. Unfinished jobs are back in the queue.")


def worker(
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="Tasks to run at once.", show_default="the cores")
    ] = None,
    cache_mb: Annotated[int, typer.Option(min=1, metavar="N", help="Megabytes of images to keep in memory.")] = 512,
    health_file: HealthFile = None,
) -> None:
    """Run tasks from the broker at SIPTS_BROKER_URL until stopped."""
    from sipts.threads import cores
    from sipts_orchestrator.outages import patiently
    from sipts_workers.broker import Broker
    from sipts_workers.runners import broker_url
    from sipts_workers.worker import work

    if not (url := broker_url()):
        raise SiptsError("A worker needs SIPTS_BROKER_URL, as in redis://:password@host:6379/0")
    log, healthy = _start_daemon(), _toucher(health_file)
    with suppress(KeyboardInterrupt), Broker(url) as broker, patiently(options.connect) as store:
        work(store, broker, concurrency or cores(), cache_mb << 20, healthy)
    log.info("Stopped.")


def _start_daemon() -> logging.Logger:
    """Log to stderr, and take SIGTERM as Ctrl-C."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    for package in ("sipts_orchestrator", "sipts_workers"):
        logging.getLogger(package).setLevel(logging.INFO)
    announce_compiling()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return logging.getLogger("sipts_orchestrator")


def _toucher(file: Path | None) -> Callable[[], None]:
    if not file:
        return lambda: None
    file.touch()  # A path that cannot be written is refused now. Later, the file's age tells.
    os.utime(file, (0, 0))

    def touch() -> None:
        with suppress(OSError):
            file.touch()

    return touch


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to this version of sipts."""
    import sipts_store
    from sipts_migrations import REVISIONS

    location, before = sipts_store.upgrade()
    change = "is already at" if before == REVISIONS[-1] else "is now at"
    say(f"The database at {location} {change} revision {REVISIONS[-1]}.")
