"""Recording flagged inputs in the background, so that detection never waits for the database."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sipts.detector.model import Verdict
from sipts_service import limits
from sipts_service.following import Served
from sipts_service.metrics import Metrics
from sipts_store.events import Flagged

PAUSE_SECONDS = 0.25
"""Between rounds of writing, so that many events share a transaction."""
TRANSACTION_EVENTS = 2000
TRANSACTION_BYTES = 8 << 20
EXPIRY_SECONDS = 3600
FAREWELL_SECONDS = 5

log = logging.getLogger(__name__)

Writer = Callable[[Sequence[Flagged]], None]
"""Stores events, and drops those beyond the retention bound even when given none."""


class Monitor:
    def __init__(self, write: Writer, metrics: Metrics) -> None:
        self._write, self._metrics = write, metrics
        self._waiting: deque[Flagged] = deque()
        self._bytes = 0
        """Of the images that wait, and of those being written."""
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._failing = False

    def record(self, served: Served, verdict: Verdict, image: bytes) -> None:
        """Queue a flagged input, or count it as lost. Never blocks."""
        assert verdict.score is not None
        event = Flagged(time.time(), verdict.source, verdict.score, verdict.attack, served.name, served.version, image)
        with self._lock:
            if len(self._waiting) >= limits.WAITING_EVENTS or self._bytes + len(image) > limits.WAITING_EVENT_BYTES:
                self._metrics.lost_to_backlog.inc()
            else:
                self._metrics.events_waiting.inc()
                self._waiting.append(event)
                self._bytes += len(image)

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, what still waits gets a few seconds to be written."""
        thread = threading.Thread(target=self._keep_writing, name="sipts-monitor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(FAREWELL_SECONDS)

    def _keep_writing(self) -> None:
        stopping, expiry = False, time.monotonic() + EXPIRY_SECONDS
        while not stopping:
            stopping = self._stopping.wait(PAUSE_SECONDS)
            for events in self._transactions():
                self._store(events)
            if time.monotonic() > expiry:  # Old events must go even if no new ones come.
                self._store([])
                expiry = time.monotonic() + EXPIRY_SECONDS

    def _transactions(self) -> Iterator[list[Flagged]]:
        """What waits now, in parts. Later arrivals are left for the next round."""
        left = len(self._waiting)
        while left:
            events, size = list[Flagged](), 0
            while len(events) < min(left, TRANSACTION_EVENTS) and size < TRANSACTION_BYTES:
                events.append(self._waiting.popleft())
                size += len(events[-1].image)
            left -= len(events)
            yield events

    def _store(self, events: list[Flagged]) -> None:
        try:
            self._write(events)
        except Exception as error:  # No second try: the first may have landed, and newer events are waiting.
            if not self._failing:
                log.warning("Flagged inputs are not being recorded: %r", error)
            self._failing, outcome = True, self._metrics.lost_to_database
        else:
            self._failing, outcome = False, self._metrics.events_stored
        with self._lock:
            self._bytes -= sum(len(event.image) for event in events)
        self._metrics.events_waiting.dec(len(events))
        outcome.inc(len(events))
