"""Whether the images that a SIPTS passes still score like the clean ones that it was measured on."""

import math
from typing import NamedTuple

import numpy as np

from sipts import metrics
from sipts.detector.model import Sipts

RECENT, FEWEST = 1000, 100
"""How many distinct scores are compared, at most and at least."""
NOTABLE = 0.15
"""With many images even a harmless gap is beyond chance, so a smaller one is not called drift."""
BEYOND_CHANCE = 1.95
"""Kolmogorov and Smirnov's bound, which like images pass all but once in a thousand times."""


class Drift(NamedTuple):
    gap: float
    """From 0 to 1: the most by which the two shares of images above any one score differ."""
    notable: bool


class PassedScores:
    """The latest scores of unflagged images. A repeat, such as a health check's, counts once."""

    def __init__(self, model: Sipts) -> None:
        self._usual = np.array([score for score in model.clean_scores if score <= model.threshold])
        self._recent: dict[float, None] = {}

    def add(self, score: float) -> None:
        self._recent[score] = None
        if len(self._recent) > RECENT:
            del self._recent[next(iter(self._recent))]

    def drift(self) -> Drift | None:
        """None while there are too few, or if the SIPTS does not record its clean images' scores."""
        usual, recent = self._usual, np.array(list(self._recent))
        if len(recent) < FEWEST or not len(usual):
            return None
        marks = np.r_[usual, recent]
        gap = float(np.abs(metrics.share_above(usual, marks) - metrics.share_above(recent, marks)).max())
        return Drift(gap, gap > max(NOTABLE, BEYOND_CHANCE * math.sqrt(1 / len(usual) + 1 / len(recent))))
