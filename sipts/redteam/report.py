"""The robustness report. Shares are of the attacked images, and intervals are 95%."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.frozen import Frozen
from sipts.metrics import Interval, wilson
from sipts.redteam.referee import RETRIES, Chances, Level


class Success(Frozen):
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


class Result(Frozen):
    """What one attacker achieved."""

    fooled: dict[int, float]
    """By budget, the share that fooled the classifier, caught or not."""
    success: tuple[Success, ...]
    evasive: int
    """How many images pass most draws at the SIPTS's own threshold, at any budget."""
    median_rms: float | None
    """The rms change, in grey levels, within which half of the images became evasive. None if fewer did."""

    def at(self, budget: int, level: str = "own", retries: int = 0) -> Success:
        return next(s for s in self.success if (s.budget, s.level, s.retries) == (budget, level, retries))


class Robustness(Frozen):
    clean_images: int
    """How many set the thresholds."""
    images: int
    """How many were attacked: those of the chosen that the classifier got right."""
    labelled: bool
    members_without_gradients: int
    """How many have a feature set or a rule with no statement. They judge, and guide no attacker."""
    steps: int
    budgets: tuple[int, ...]
    levels: tuple[Level, ...]
    attackers: dict[str, Result]
    best: Result
    """For each image, whichever attacker did best on it."""


@dataclass(frozen=True)
class Outcome:
    """One attacker's figures for each image, with images on the first axis."""

    chances: Chances
    """By image, budget, level and number of retries."""
    fooled: NDArray[np.bool_]
    distortion: NDArray[np.float64]

    @classmethod
    def joined(cls, batches: Sequence["Outcome"]) -> "Outcome":
        return cls(*map(np.concatenate, zip(*((b.chances, b.fooled, b.distortion) for b in batches), strict=True)))

    @classmethod
    def best_of(cls, rivals: Sequence["Outcome"]) -> "Outcome":
        return cls(
            np.max([rival.chances for rival in rivals], axis=0),
            np.max([rival.fooled for rival in rivals], axis=0),
            np.min([rival.distortion for rival in rivals], axis=0),
        )

    def result(self, budgets: Sequence[int], levels: Sequence[Level]) -> Result:
        count, median = len(self.chances), float(np.median(self.distortion))
        success = (
            Success(
                budget=budgets[b], level=levels[level].name, retries=RETRIES[r], rate=rate, interval=wilson(rate, count)
            )
            for (b, level, r), rate in np.ndenumerate(self.chances.mean(0))
        )
        return Result(
            fooled=dict(zip(budgets, self.fooled.mean(0), strict=True)),
            success=tuple(success),
            evasive=int(np.isfinite(self.distortion).sum()),
            median_rms=median if np.isfinite(median) else None,
        )
