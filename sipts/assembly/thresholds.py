"""Thresholds from scores. Scores come by set and image: each image counts once, spread evenly over the sets."""

from collections.abc import Sequence

import numpy as np

from sipts import metrics
from sipts.methods.sample import PROCESSED_BUDGET
from sipts.metrics import Scores

BLUR = 0.5
"""How far, in log odds, scores are smeared when looking for the best F1, so that no one image decides it."""


def within_budget(clean: Scores, fpr: float) -> float:
    """The lowest threshold at which a new clean image, with a new draw, is flagged with probability at most `fpr`.

    This is conformal risk control: the new image is counted as flagged, and that worst case must fit the budget.
    With too few images no threshold does, and the highest score is the best there is.
    """
    sets, images = clean.shape
    allowed = max(int((fpr * (images + 1) - 1) * sets + 1e-9), 0)
    return float(np.partition(clean, -1 - allowed, axis=None)[-1 - allowed])


def for_budget(clean: Scores, processed: Sequence[Scores], attacks: Sequence[Scores], fpr: float) -> float:
    """The budget's threshold, moved up into the gap if the classes separate."""
    least = max(
        [within_budget(clean, fpr), *(within_budget(kind, min(PROCESSED_BUDGET * fpr, 0.5)) for kind in processed)]
    )
    lowest = min((float(scores.min()) for scores in attacks), default=least)
    below = float(clean.max(initial=least, where=clean < lowest))
    return max(least, (below + lowest) / 2)


def for_best_f1(clean: Scores, attacks: Sequence[Scores]) -> float:
    """The threshold with the best mean F1 over the attacks; where several tie, the middle one."""
    grid = np.linspace(clean.min() - 2 * BLUR, max(np.median(clean), *map(np.median, attacks)), 2000)
    smeared = grid[:, None] + BLUR * np.linspace(-2, 2, 9)
    fpr = metrics.share_above(clean, smeared).mean(1)
    f1 = np.mean([metrics.balanced_f1(metrics.share_above(scores, smeared).mean(1), fpr) for scores in attacks], axis=0)
    best = grid[f1 >= f1.max() - 1e-9]
    return float(best[len(best) // 2])
