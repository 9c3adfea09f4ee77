"""The SIPTS being served, replaced when its name or alias moves."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import numpy as np

from sipts.detector.model import Sipts
from sipts.images.batch import Batch, Pixels
from sipts_service.metrics import Metrics

POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServedModel:
    model: Sipts
    name: str
    """A published name, or the name of a file, which has no version."""
    version: int | None = None

    @property
    def label(self) -> str:
        name = self.name.encode(errors="replace").decode()  # A file's name need not be valid UTF-8.
        return name if self.version is None else f"{name}:{self.version}"

    @cached_property
    def headers(self) -> dict[str, str]:
        return {"SIPTS-Model": quote(self.label, safe=":")}


FindSuccessor = Callable[[ServedModel], ServedModel | None]
"""Given what is being served, what should be served instead, if anything."""


class ModelFollower:
    """A request reads `served` once, so its verdicts, header and events all come from one SIPTS."""

    def __init__(self, first: ServedModel, successor: FindSuccessor | None, metrics: Metrics) -> None:
        self._successor, self._metrics = successor, metrics
        self._stopping = threading.Event()
        self._serve(first)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._successor:
            # A daemon, and never joined: it may be waiting on a database that will not answer.
            threading.Thread(target=self._follow, args=[self._successor], name="sipts-follow", daemon=True).start()
        try:
            yield
        finally:
            self._stopping.set()

    def _follow(self, successor: FindSuccessor) -> None:
        failing = False
        while not self._stopping.wait(POLL_SECONDS):
            try:
                if moved := successor(self.served):
                    self._serve(moved)
                    log.info("Now serving %r.", moved.label)
                failing = False
            except Exception as error:  # Whatever went wrong, the last SIPTS is better than none.
                self._metrics.refresh_failures.inc()
                if not failing:
                    log.warning("Still serving %r, as looking for its successor failed: %r", self.served.label, error)
                failing = True

    def _serve(self, served: ServedModel) -> None:
        warm_up_kernels(served.model)
        self.served = served
        self._metrics.model.info({"model": served.label})


def warm_up_kernels(model: Sipts) -> None:
    """Compile or load every kernel that a request could need, whichever set it draws and whatever its verdict."""
    for pixels in _samples(model):
        model.scorer.member_scores(pixels)
        model.detect(Batch(pixels, [""] * len(pixels)), prepared=True)


def _samples(model: Sipts) -> Iterator[Pixels]:
    # NumPy lays out one image unlike several, and Numba compiles a kernel for each layout.
    for count in 1, 2:
        shape = count, model.accepted.short_side[0], model.accepted.long_side[0], model.channels
        yield np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
