"""Signs of life, sent from threads of their own so that long tasks do not silence them."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sipts.errors import SiptsError
from sipts_store import Store

REPORT_SECONDS = 2.0


def unique_worker_name(role: str) -> str:
    """Never used twice, although a restarted container keeps its host name and process number."""
    return f"{role}-{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"


@contextmanager
def sending_heartbeats(beat: Callable[[], None], seconds: float, leave: Callable[[], None]) -> Iterator[None]:
    """Call `beat` now and at this interval, and `leave` at the end. One that fails is skipped."""
    over = threading.Event()

    def loop() -> None:
        while not over.is_set():
            with suppress(SiptsError):
                beat()
            over.wait(seconds)
        with suppress(SiptsError):
            leave()

    thread = threading.Thread(target=loop, name="sipts-heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(REPORT_SECONDS)  # A server that hangs must not keep the process from ending.


@contextmanager
def listed_in_store(store: Store, name: str, slots: int) -> Iterator[Callable[[], None]]:
    """List a worker in the store while this is open. It gives the function that counts a finished task."""
    done, lock = 0, threading.Lock()

    def count() -> None:
        nonlocal done
        with lock:
            done += 1

    with sending_heartbeats(
        lambda: store.workers.beat(name, slots, done), REPORT_SECONDS, lambda: store.workers.leave(name)
    ):
        yield count
