"""Saying when unflagged traffic no longer scores like the served SIPTS's clean images."""

import logging
import math

from sipts.detector.drift import PassedScores
from sipts_service.metrics import Metrics
from sipts_service.served_model import ServedModel

CHECKED_EVERY = 50

log = logging.getLogger(__name__)


class DriftWatch:
    """It is used only on the event loop, and starts anew with each SIPTS."""

    _told: bool

    def __init__(self, served: ServedModel, metrics: Metrics) -> None:
        self._metrics = metrics
        self._start(served)

    def passed(self, served: ServedModel, score: float) -> None:
        if served is not self._served:
            self._start(served)
        self._scores.add(score)
        self._count += 1
        if self._count % CHECKED_EVERY == 0 and (drift := self._scores.drift()):
            self._metrics.drift.set(drift.gap)
            self._metrics.drifted.set(drift.notable)
            if drift.notable and not self._told:
                self._told = True
                log.warning(
                    "Unflagged images have drifted from the clean ones of %r, so its figures may not hold. "
                    "Measure it on recent images with `sipts evaluate`.",
                    served.label,
                )

    def _start(self, served: ServedModel) -> None:
        self._served, self._scores, self._count, self._told = served, PassedScores(served.model), 0, False
        self._metrics.drift.set(math.nan)
        self._metrics.drifted.set(0)
