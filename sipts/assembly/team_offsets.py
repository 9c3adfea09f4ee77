"""Offsets that let teams with different kinds of rule share one threshold, and so the false-positive budgets.

Each team is misled by other images, and kinds of rule have different scales. A budget buys the most recall when every
team's last false alarm buys as much as any other's. So each budget gets a price, which rises while it is overspent,
and each team moves its limit toward where the catches that it gains are worth the false alarms that they cost.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from sipts import tuning
from sipts.assembly.pool import shares_of_recall, targets_in
from sipts.detector.voting_teams import Team
from sipts.image_roles import ImageRoles
from sipts.metrics import Scores, allowed_flags


def levelled(teams: Sequence[Team], scores: Scores, clean: Scores, images: ImageRoles, fpr: float) -> list[Team]:
    """The teams with offsets for a threshold of SURE.

    By team and set, `scores` are of these images, and `clean` of those that must keep to the budget.
    """
    drawn, allowed = _sets_in_turn(scores), allowed_flags(clean.shape[1:], fpr)
    copies = [drawn[:, kind] for kind in images.copies().values()]
    budgets = _Budgets(
        [_sets_in_turn(clean), *copies],
        [allowed / clean.shape[1] + 0.5, *(min(tuning.PROCESSED_BUDGET * fpr, 0.5) * kind.shape[1] for kind in copies)],
    )
    limits = _strictly_within(_best_limits(budgets, _Catches(teams, drawn, images)), clean, allowed)
    offsets = np.floor(1000 * (tuning.SURE - limits.astype(np.float64))) / 1000
    return [team.model_copy(update={"offset": offset}) for team, offset in zip(teams, offsets.tolist(), strict=True)]


def _sets_in_turn(scores: Scores) -> Scores:
    images = np.arange(scores.shape[2])
    return scores[:, images % scores.shape[1], images]


def _flags(scores: Scores, limits: Scores, blur: float) -> tuple[Scores, Scores]:
    """How far each image is flagged, from 0 to 1, and by team how fast that falls as its limit rises.

    An image near a limit counts in part, since the next one like it may fall on either side.
    """
    odds = np.exp(((scores - limits[..., None].astype(np.float32)) / blur).clip(-30, 30))
    passes = 1 / (1 + odds.sum(0))
    return 1 - passes, odds * (passes**2 / blur)


class _Budgets:
    """For each kind of harmless image: its scores by team, and how many of them may be flagged."""

    def __init__(self, kinds: Sequence[Scores], allowed: Sequence[float]) -> None:
        self._scores, counts = np.hstack(kinds), [kind.shape[1] for kind in kinds]
        self._shares = np.diag(np.reciprocal(allowed, dtype=np.float32)).repeat(counts, 0)
        alone = [
            np.quantile(kind, 1 - count / kind.shape[1], axis=1) for kind, count in zip(kinds, allowed, strict=True)
        ]
        self.limits_alone = np.max(alone, axis=0)
        """Where each team could stand if it had the budgets to itself."""

    def spent(self, limits: Scores) -> tuple[Scores, Scores]:
        """The share of each budget, and by team and budget how fast that falls."""
        flagged, slopes = _flags(self._scores, limits, tuning.ALARM_BLUR)
        return flagged @ self._shares, slopes @ self._shares


class _Catches:
    """The attacked images' scores by team, and what each image is worth."""

    def __init__(self, teams: Sequence[Team], scores: Scores, images: ImageRoles) -> None:
        targets, attacked = targets_in(images), ~images.harmless
        self._scores, self._worth = scores[:, attacked], shares_of_recall(targets)[attacked].astype(np.float32)
        own = [np.any([t.images for t in targets if t.name in team.catches], axis=0)[attacked] for team in teams]
        self._own_worth = tuning.WORTH_OF_BACKING_UP * self._worth * own

    def lost(self, limits: Scores) -> Scores:
        """By team, how fast recall falls as its limit rises."""
        together = _flags(self._scores, limits, tuning.CATCH_BLUR)[1]
        alone = _flags(self._scores[None], limits[None], tuning.CATCH_BLUR)[1][0]
        return together @ self._worth + (alone * self._own_worth).sum(1)


def _best_limits(budgets: _Budgets, catches: _Catches) -> Scores:
    limits, prices = budgets.limits_alone, np.array(tuning.LEAST_PRICE)
    for step in np.linspace(tuning.LONGEST_STEP, 0, tuning.LEVELLING_ROUNDS):
        spent, saved = budgets.spent(limits)
        prices = np.maximum(prices * spent.clip(0.5, 2) ** tuning.PRICE_STEP, tuning.LEAST_PRICE)
        limits = limits + step * np.log((saved @ prices + 1e-12) / (catches.lost(limits) + 1e-12)).clip(-1, 1)
    return _without_excess(limits, budgets)


def _without_excess(limits: Scores, budgets: _Budgets) -> Scores:
    """Teams give way as far as they overspend a budget, and in longer steps if that takes many."""
    for done in itertools.count():
        spent, saved = budgets.spent(limits)
        if spent.max() <= 1:
            break
        blame = saved[:, spent.argmax()] + 1e-9  # Where no image is near a limit, all give way.
        limits = limits + tuning.SHORTEST_STEP * 2 ** (done // 100) * blame / blame.max()
    return limits


def _strictly_within(limits: Scores, harmless: Scores, allowed: int) -> Scores:
    """Raise the limits of the teams that flag these images, each as fast as it flags them."""
    excess = harmless[:, (harmless > limits[:, None, None]).any(0)] - limits[:, None]
    while (flagged := excess > 0).any(0).sum() > allowed:
        step = tuning.SHORTEST_STEP * max(np.median(excess[flagged]), 1) * flagged.sum(1) / flagged.sum(1).max()
        limits, excess = limits + step, excess - step[:, None]
    return limits
