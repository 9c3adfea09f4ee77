"""Offsets that let teams with different kinds of rule share one threshold, and so the false-positive budgets.

Each team is misled by other images, and kinds of rule have different scales. A budget buys the most recall when every
team's last false alarm buys as much as any other's. So each budget has a price, which rises while it is overspent, and
the teams take turns to move their limits to where their catches are worth most beyond what their false alarms cost.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sipts import tuning
from sipts.assembly.pool import shares_of_recall, targets_in
from sipts.copies.processing import PROCESSING
from sipts.detector.voting_teams import Team
from sipts.image_roles import ImageRoles, Mask
from sipts.metrics import Scores, allowed_flags

MOVES = np.array([0, -0.05, 0.05, -0.12, 0.12, -0.25, 0.25, -0.5, 0.5, -0.8, 0.8, -1.2, 1.2, -2, 2], np.float32)
"""What a team may do in its turn, in log odds. The long ones let it pass over a few odd images."""


def levelled(teams: Sequence[Team], scores: Scores, clean: Scores, images: ImageRoles, fpr: float) -> list[Team]:
    """The teams with offsets for a threshold of SURE.

    By team and set, `scores` are of these images, and `clean` of those that must keep to the budget.
    """
    drawn, allowed = _sets_in_turn(scores), allowed_flags(clean.shape[1:], fpr)
    copies = [drawn[:, kind] for kind in _sharing_a_budget(images)]
    harmless = [_sets_in_turn(clean), *copies]
    budgets = [allowed / clean.shape[1] + 0.5, *(min(tuning.PROCESSED_BUDGET * fpr, 0.5) * x.shape[1] for x in copies)]
    targets, attacked = targets_in(images), ~images.harmless
    own = np.array([np.any([t.images for t in targets if t.name in team.catches], axis=0)[attacked] for team in teams])
    limits = _best_limits(harmless, budgets, drawn[:, attacked], shares_of_recall(targets)[attacked], own)
    offsets = np.floor(1000 * (tuning.SURE - _strictly_within(limits, clean, allowed).astype(np.float64))) / 1000
    return [team.model_copy(update={"offset": offset}) for team, offset in zip(teams, offsets.tolist(), strict=True)]


def _sets_in_turn(scores: Scores) -> Scores:
    """By team and image: each image's score under one set, as a draw would give it."""
    images = np.arange(scores.shape[2])
    return scores[:, images % scores.shape[1], images]


def _sharing_a_budget(images: ImageRoles) -> Iterator[Mask]:
    """The encodings have one together. They mislead on the same images, and their mean is steadier than their worst."""
    copies = images.copies()
    if encoded := [copies.pop(kind) for kind in list(copies) if PROCESSING[kind].encoding]:
        yield np.any(encoded, axis=0)
    yield from copies.values()


class _Flags:
    """How far each image is flagged. One near a limit counts in part, since the next like it may fall either side."""

    def __init__(self, scores: Scores, limits: Scores, blur: float) -> None:
        self._scores, self._blur = scores, blur
        self._odds = self._against(scores, limits)

    def _against(self, scores: Scores, limits: Scores) -> Scores:
        return np.exp(((scores - limits[:, None]) / self._blur).clip(-30, 30))

    def if_at(self, team: int, limits: Scores) -> tuple[Scores, Scores]:
        """By limit that this team might have, and image: as flagged by any team, and by this one."""
        own, others = self._against(self._scores[team], limits), np.delete(self._odds, team, 0).sum(0)
        return 1 - 1 / (1 + others + own), own / (1 + own)

    def move(self, team: int, limit: float) -> None:
        self._odds[team] = self._against(self._scores[team], np.array([limit], np.float32))


def _best_limits(harmless: list[Scores], budgets: list[float], attacked: Scores, worth: Scores, own: Mask) -> Scores:
    """Each budget is a number of its harmless images. By team, `own` marks the attacked images that it is meant for."""
    alone = [np.quantile(x, 1 - budget / x.shape[1], axis=1) for x, budget in zip(harmless, budgets, strict=True)]
    limits, worth = np.max(alone, axis=0).astype(np.float32), worth.astype(np.float32)
    in_reach = [x[:, (x > limits[:, None] + MOVES.min()).any(0)] for x in harmless]
    shares = np.diag(np.reciprocal(budgets, dtype=np.float32)).repeat([x.shape[1] for x in in_reach], 0)
    alarms = _Flags(np.hstack(in_reach), limits, tuning.ALARM_BLUR)
    catches = _Flags(attacked, limits, tuning.CATCH_BLUR)
    prices = np.full(len(budgets), tuning.LEAST_PRICE)
    for done in range(tuning.MOST_LEVELLING):
        for team in range(len(limits)):
            tried = limits[team] + MOVES
            spent, (caught, backed_up) = alarms.if_at(team, tried)[0] @ shares, catches.if_at(team, tried)
            gain = (caught + tuning.WORTH_OF_BACKING_UP * backed_up * own[team]) @ worth
            # A budget costs little until it is nearly spent, but even then a false alarm must buy something.
            cost = spent.astype(np.float64) ** 4 @ prices + tuning.LEAST_PRICE * spent.sum(1)
            best = (gain - cost).argmax()
            limits[team] = tried[best]
            alarms.move(team, tried[best])
            catches.move(team, tried[best])
        if done >= tuning.LEAST_LEVELLING and spent[best].max() <= 1:
            break
        prices[spent[best] > 1] *= tuning.PRICE_RISE
    return limits


def _strictly_within(limits: Scores, harmless: Scores, allowed: int) -> Scores:
    """Raise the limits of the teams that flag these images, each as fast as it flags them."""
    excess = harmless[:, (harmless > limits[:, None, None]).any(0)] - limits[:, None]
    while (flagged := excess > 0).any(0).sum() > allowed:
        step = tuning.LEVELLING_STEP * max(np.median(excess[flagged]), 1) * flagged.sum(1) / flagged.sum(1).max()
        limits, excess = limits + step, excess - step[:, None]
    return limits
