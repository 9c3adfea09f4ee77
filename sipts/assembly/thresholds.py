"""Thresholds from scores. Scores come by set and image: each image counts once, spread evenly over the sets."""

from collections.abc import Sequence

import numpy as np

from sipts import metrics
from sipts.metrics import Scores, within_budget
from sipts.tuning import F1_BLUR, PROCESSED_BUDGET, SURE


def for_budget(clean: Scores, processed: Sequence[Scores], attacks: Sequence[Scores], fpr: float) -> float:
    """The budget's threshold, moved up into the gap if the classes separate.

    Attacks in disguise lie in that gap, so a tolerant SIPTS moves up no further than SURE.
    """
    least = max(
        [within_budget(clean, fpr), *(within_budget(kind, min(PROCESSED_BUDGET * fpr, 0.5)) for kind in processed)]
    )
    lowest = min((float(scores.min()) for scores in attacks), default=least)
    below = float(clean.max(initial=least, where=clean < lowest))
    return max(least, min((below + lowest) / 2, SURE if processed else np.inf))


def for_best_f1(clean: Scores, attacks: Sequence[Scores]) -> float:
    """The threshold with the best mean F1 over the attacks; where several tie, the middle one."""
    grid = np.linspace(clean.min() - 2 * F1_BLUR, max(np.median(clean), *map(np.median, attacks)), 2000)
    smeared = grid[:, None] + F1_BLUR * np.linspace(-2, 2, 9)
    fpr = metrics.share_above(clean, smeared).mean(1)
    f1 = np.mean([metrics.balanced_f1(metrics.share_above(scores, smeared).mean(1), fpr) for scores in attacks], axis=0)
    best = grid[f1 >= f1.max() - 1e-9]
    return float(best[len(best) // 2])
