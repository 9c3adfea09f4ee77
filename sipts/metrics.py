"""Figures from scores. A higher score is more suspect, and an image is flagged when it is above the threshold."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating[Any]]
Interval = tuple[float, float]


def balanced_f1(recall: Any, fpr: Any) -> Any:
    """F1 as if there were as many attacked images as clean ones."""
    return 2 * recall / (1 + recall + fpr)


def balanced_precision(recall: float, fpr: float) -> float:
    return recall / (recall + fpr) if recall else 0.0


def share_above(scores: Scores, thresholds: Scores) -> Scores:
    return 1 - np.searchsorted(np.sort(scores, axis=None), thresholds, "right") / scores.size


def roc(clean: Scores, attacked: Scores) -> tuple[Scores, Scores]:
    """The false-positive rate and the recall at every threshold, from flagging everything to flagging nothing."""
    thresholds = np.r_[-np.inf, np.unique(np.r_[clean, attacked])]
    return share_above(clean, thresholds), share_above(attacked, thresholds)


def best_f1(clean: Scores, attacked: Scores) -> float:
    fpr, recall = roc(clean, attacked)
    return float(balanced_f1(recall, fpr).max())


def recall_at(clean: Scores, attacked: Scores, fpr: float) -> float:
    """The recall at the lowest threshold that flags at most `fpr` of these clean scores."""
    return float((attacked > np.sort(clean)[-1 - int(fpr * len(clean))]).mean())


def auc(clean: Scores, attacked: Scores) -> float:
    """The chance that an attacked image outscores a clean one, ties counting half."""
    ordered = np.sort(clean)
    ranks = np.searchsorted(ordered, attacked, "left") + np.searchsorted(ordered, attacked, "right")
    return float(ranks.mean() / (2 * len(clean)))


def beats_chance(area: float, clean: int, attacked: int) -> bool:
    """A one-sided Mann–Whitney test of an AUC, which a useless detector passes once in 200 times."""
    return area - 0.5 > 2.576 * math.sqrt((clean + attacked + 1) / (12 * clean * attacked))


def wilson(rate: float, count: int) -> Interval:
    """Wilson's 95% interval for a rate measured on `count` images."""
    slack = 1.96**2 / count
    centre, half = rate + slack / 2, math.sqrt(slack * (rate * (1 - rate) + slack / 4))
    return max((centre - half) / (1 + slack), 0.0), min((centre + half) / (1 + slack), 1.0)


def within_budget(clean: Scores, fpr: float) -> float:
    """The lowest threshold at which a new clean image, with a new draw, is flagged with probability at most `fpr`.

    Scores come by set and image. This is conformal risk control: the new image is counted as flagged, and that worst
    case must fit the budget. With too few images no threshold does, and the highest score is the best there is.
    """
    allowed = allowed_flags(clean.shape, fpr)
    return float(np.partition(clean, -1 - allowed, axis=None)[-1 - allowed])


def allowed_flags(shape: tuple[int, ...], fpr: float) -> int:
    sets, images = shape
    return max(int((fpr * (images + 1) - 1) * sets + 1e-9), 0)
