"""Offsets that let teams with different kinds of rule share one threshold.

Each team is misled by other images, and kinds of rule have different scales. With no offsets, the false alarms of one
team would cost the others much recall, and save none of theirs.
"""

from collections.abc import Sequence

import numpy as np

from sipts import tuning
from sipts.assembly.pool import targets_in
from sipts.detector.voting_teams import Team
from sipts.image_roles import ImageRoles
from sipts.metrics import Scores, allowed_flags, within_budget


def levelled(teams: Sequence[Team], scores: Scores, clean: Scores, images: ImageRoles, fpr: float) -> list[Team]:
    """The teams with offsets for a threshold of SURE. By team and set, `scores` are of these images, and `clean` of
    those that must keep to the budget."""
    loose, targets = (
        min(tuning.PROCESSED_BUDGET * fpr, 0.5),
        {target.name: target.images for target in targets_in(images)},
    )
    budgets = [(clean, fpr), *((scores[..., kind], loose) for kind in images.copies().values())]
    limits = np.max([[within_budget(own, loose) for own in harmless] for harmless, _ in budgets], axis=0)
    for number in reversed(range(len(teams))):
        wanted = np.any([targets[name] for name in teams[number].catches], axis=0)
        limits[number] = _toward_its_catches(number, limits, scores[..., wanted])
    for harmless, budget in budgets:
        limits = _within_budget_together(limits, harmless, budget)
    offsets = np.floor(1000 * (tuning.SURE - limits.astype(np.float64))) / 1000
    return [team.model_copy(update={"offset": offset}) for team, offset in zip(teams, offsets.tolist(), strict=True)]


def _toward_its_catches(team: int, limits: Scores, attacked: Scores) -> float:
    """A team whose catches are clear, or are made by others too, leaves its share of the budget to the rest."""
    caught = attacked > limits[:, None, None]
    if not caught[team].any():
        return limits[team]
    needed = np.where(caught.sum(0) == 1, attacked[team], np.inf)[caught[team]]
    faintest = np.quantile(needed, tuning.SPARED_CATCHES, method="lower")
    return min((limits[team] + faintest) / 2, np.quantile(attacked[team][caught[team]], tuning.BACKED_UP_CATCHES))


def _within_budget_together(limits: Scores, harmless: Scores, budget: float) -> Scores:
    """Raise the limits of the teams that flag these images, each as fast as it flags them."""
    allowed = allowed_flags(harmless.shape[1:], budget)
    excess = harmless[:, (harmless > limits[:, None, None]).any(0)] - limits[:, None]
    while (flagged := excess > 0).any(0).sum() > allowed:
        step = tuning.LEVELLING_STEP * max(np.median(excess[flagged]), 1) * flagged.sum(1) / flagged.sum(1).max()
        limits, excess = limits + step, excess - step[:, None]
    return limits
