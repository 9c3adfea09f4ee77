"""Keeps a lease alive from a thread of its own. Each beat also stores the latest progress, which throttles it."""

import threading
from typing import Self

from sipts.errors import SiptsError
from sipts_store import Outage, Store
from sipts_store.leases import Lease

INTERVAL = 0.5


class Stopped(Exception):
    """This orchestrator is shutting down."""


class Heartbeat:
    def __init__(self, store: Store, lease: Lease, stop: threading.Event) -> None:
        self._store, self._lease, self._stop = store, lease, stop
        self._progress: tuple[str | None, int, int] = None, 0, 0
        self._note: str | None = None
        self._refusal: SiptsError | None = None
        self._over = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._beat, name=f"sipts-lease-{self._lease.job}", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def check(self) -> None:
        """Raise if the job must not go on here."""
        if self._refusal:
            raise self._refusal
        if self._stop.is_set():
            raise Stopped

    def progress(self, stage: str, done: int, total: int) -> None:
        self._progress = stage, done, total
        self.check()

    def waiting(self, note: str | None) -> None:
        self._note = note
        self.check()

    def _beat(self) -> None:
        while not self._over.wait(INTERVAL):
            try:
                self._store.leases.renew(self._lease, *self._progress, self._note)
            except Outage:
                continue  # If no one takes the job over meanwhile, the token is still good afterwards.
            except SiptsError as refusal:
                self._refusal = refusal
                return
