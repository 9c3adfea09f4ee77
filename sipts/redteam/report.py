"""The robustness report. Shares are of the attacked images, and intervals are 95%."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sipts.frozen import Frozen
from sipts.metrics import Interval, wilson
from sipts.pipeline import Pipeline
from sipts.redteam.guarded_classifier import Chances, NamedThreshold
from sipts.redteam.retries import RETRIES


class SuccessRate(Frozen):
    """The share that both fool the classifier and pass the detector."""

    budget: int
    """The most that a pixel may change, in grey levels."""
    level: str
    retries: int
    rate: float
    interval: Interval

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.rate:.0%} ({100 * low:.0f}–{100 * high:.0f})"


class AttackerFigures(Frozen):
    """What one attacker achieved."""

    fooled: dict[int, float]
    """By budget, the share that fooled the classifier, caught or not."""
    success: tuple[SuccessRate, ...]
    evasive: int
    """How many images pass most draws at the SIPTS's own threshold, at any budget."""
    median_rms: float | None
    """The rms change, in grey levels, within which half of the images became evasive. None if fewer did."""

    def at(self, budget: int, level: str = "own", retries: int = 0) -> SuccessRate:
        return next(s for s in self.success if (s.budget, s.level, s.retries) == (budget, level, retries))


class RobustnessReport(Frozen):
    clean_images: int
    """How many set the thresholds."""
    images: int
    """How many were attacked: those of the chosen that the classifier got right."""
    labelled: bool
    pipeline: Pipeline | None
    """What the images went through, after they were perturbed."""
    pipeline_of: Literal["sipts", "classifier"] | None
    members_without_gradients: int
    """How many have a feature set or a rule with no statement. They judge, and guide no attacker."""
    steps: int
    budgets: tuple[int, ...]
    levels: tuple[NamedThreshold, ...]
    attackers: dict[str, AttackerFigures]
    best: AttackerFigures
    """For each image, whichever attacker did best on it."""


@dataclass(frozen=True)
class FiguresByImage:
    """One attacker's figures for each image, with images on the first axis."""

    chances: Chances
    """By image, budget, level and number of retries."""
    fooled: NDArray[np.bool_]
    rms_change: NDArray[np.float64]

    @classmethod
    def joined(cls, batches: Sequence["FiguresByImage"]) -> "FiguresByImage":
        return cls(*map(np.concatenate, zip(*((b.chances, b.fooled, b.rms_change) for b in batches), strict=True)))

    @classmethod
    def best_of(cls, rivals: Sequence["FiguresByImage"]) -> "FiguresByImage":
        return cls(
            np.max([rival.chances for rival in rivals], axis=0),
            np.max([rival.fooled for rival in rivals], axis=0),
            np.min([rival.rms_change for rival in rivals], axis=0),
        )

    def summary(self, budgets: Sequence[int], levels: Sequence[NamedThreshold]) -> AttackerFigures:
        count, median = len(self.chances), float(np.median(self.rms_change))
        success = (
            SuccessRate(
                budget=budgets[b], level=levels[level].name, retries=RETRIES[r], rate=rate, interval=wilson(rate, count)
            )
            for (b, level, r), rate in np.ndenumerate(self.chances.mean(0))
        )
        return AttackerFigures(
            fooled=dict(zip(budgets, self.fooled.mean(0), strict=True)),
            success=tuple(success),
            evasive=int(np.isfinite(self.rms_change).sum()),
            median_rms=median if np.isfinite(median) else None,
        )
