"""Recording flagged inputs in the background, so that detection never waits for the database."""

import io
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from PIL import Image

from sipts.detector.model import Verdict
from sipts.images.batch import Pixels
from sipts_service import limits
from sipts_service.metrics import Metrics
from sipts_service.served_model import ServedModel
from sipts_store.events import Flagged

PAUSE_SECONDS = 0.25
"""Between rounds of writing, so that many events share a transaction."""
TRANSACTION_EVENTS = 2000
TRANSACTION_BYTES = 8 << 20
EXPIRY_SECONDS = 3600
FAREWELL_SECONDS = 5

log = logging.getLogger(__name__)

EventWriter = Callable[[Sequence[Flagged]], None]
"""Stores events, and drops those beyond the retention bound even when given none."""


class _Waiting(NamedTuple):
    event: Flagged
    pixels: Pixels | None

    @property
    def size(self) -> int:
        return 0 if self.pixels is None else self.pixels.nbytes

    def with_image(self) -> Flagged:
        """A PNG of the pixels that were judged. The file that was sent may hold any amount of anything else."""
        if self.pixels is None:
            return self.event
        image, file = self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels, io.BytesIO()
        Image.fromarray(image).save(file, "PNG", compress_level=1)
        return replace(self.event, image=file.getvalue())


class EventRecorder:
    def __init__(self, write: EventWriter, metrics: Metrics) -> None:
        self._write, self._metrics = write, metrics
        self._waiting: deque[_Waiting] = deque()
        self._bytes = 0
        """Of the images that wait, and of those being written."""
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._failing = False

    def record(self, served: ServedModel, verdict: Verdict, pixels: Pixels) -> None:
        """Queue a flagged input, with its pixels if there is room for them, or count it as lost. Never blocks."""
        assert verdict.score is not None
        event = Flagged(time.time(), verdict.source, verdict.score, verdict.attack, served.name, served.version, b"")
        with self._lock:
            if len(self._waiting) >= limits.WAITING_EVENTS:
                self._metrics.lost_to_backlog.inc()
                return
            if self._bytes + pixels.nbytes > limits.WAITING_EVENT_BYTES:
                self._metrics.images_not_kept.inc()
                self._waiting.append(_Waiting(event, None))
            else:
                self._bytes += pixels.nbytes
                self._waiting.append(_Waiting(event, pixels))
            self._metrics.events_waiting.inc()

    @contextmanager
    def running(self) -> Iterator[None]:
        """On leaving, what still waits gets a few seconds to be written."""
        thread = threading.Thread(target=self._keep_writing, name="sipts-events", daemon=True)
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

    def _transactions(self) -> Iterator[list[_Waiting]]:
        """What waits now, in parts. Later arrivals are left for the next round."""
        left = len(self._waiting)
        while left:
            events, size = list[_Waiting](), 0
            while len(events) < min(left, TRANSACTION_EVENTS) and size < TRANSACTION_BYTES:
                events.append(self._waiting.popleft())
                size += events[-1].size
            left -= len(events)
            yield events

    def _store(self, events: list[_Waiting]) -> None:
        try:
            self._write([event.with_image() for event in events])
        except Exception as error:  # No second try: the first may have landed, and newer events are waiting.
            if not self._failing:
                log.warning("Flagged inputs are not being recorded: %r", error)
            self._failing, outcome = True, self._metrics.lost_to_database
        else:
            self._failing, outcome = False, self._metrics.events_stored
        with self._lock:
            self._bytes -= sum(event.size for event in events)
        self._metrics.events_waiting.dec(len(events))
        outcome.inc(len(events))
