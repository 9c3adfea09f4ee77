"""Fitting the linear rule: Fisher's discriminants, for each fold, scaled to log odds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.image_roles import Mask
from sipts.images.split import FOLDS
from sipts.metrics import Scores, recall_at, within_budget
from sipts.rules import moments
from sipts.rules.calibration import log_odds
from sipts.rules.moments import Distribution, Floats
from sipts.rules.rule import Training
from sipts.settings import Settings

ONE = 2**26
"""A weight of 1 in fixed point."""

DISGUISES = {"jpeg": tuning.RARITY_OF_JPEG, "resize": tuning.RARITY_OF_RESIZING}
"""The kinds of processing under which an attack gets discriminants of its own."""

NEVER = 1000
"""A handicap that silences a group."""


def groups_by_attack(training: Training, rows: NDArray[Any]) -> Iterator[list[Floats]]:
    """Attacks as given are learned from whole images, since tiles are noisier and would blur the faint ones. There are
    too few whole ones in disguise, so those take the tiles too."""
    images, noise, whole = training.images, training.layout.noise, training.images.having(validates=True)
    harmless = {kind: _Side.of(rows, images.folds, mask) for kind, mask in images.harmless_kinds().items()}
    wholly = [_Side.of(rows, images.folds, mask & whole) for mask in images.harmless_kinds().values()]
    for attack in images.attacks:
        groups = [_group(_Side.of(rows, images.folds, images.as_given(attack) & whole), wholly, noise)]
        for kind in (kind for kind in DISGUISES if kind in harmless):
            mask = images.having(attack=attack, processing=kind)
            if len(np.unique(images.folds[mask])) < 2:
                groups.append(groups[0])
                continue
            disguised = _Side.of(rows, images.folds, mask)
            groups.append(group := _group(disguised, list(harmless.values()), noise))
            group[..., 0] -= _handicap(kind, harmless[kind].lowest(group), disguised.lowest(group), training.settings)
        yield groups


class _Side(NamedTuple):
    """One class: its features and their moments by fold, and its distribution without each fold and then with all."""

    rows: list[Floats]
    by_fold: Floats
    distribution: Distribution

    @classmethod
    def of(cls, features: NDArray[Any], folds: NDArray[np.uint8], images: Mask) -> "_Side":
        features, folds = features[images], folds[images]
        by_fold = moments.unpack(moments.pack(features, folds))
        training = np.concatenate([moments.without_each_fold(by_fold), by_fold.sum(0, keepdims=True)])
        rows = [features[folds == fold].astype(np.float64) for fold in range(FOLDS)]
        return cls(rows, by_fold, moments.mean_and_covariance(training))

    def scores(self, group: Floats) -> Scores:
        """By discriminant and image, out of fold."""
        return np.hstack([group[:, f, 1:] @ x.T + group[:, f, :1] for f, x in enumerate(self.rows)])

    def lowest(self, group: Floats) -> Scores:
        return self.scores(group).min(0)


def _group(attacked: _Side, harmless: list[_Side], noise: Floats) -> Floats:
    """Weights by harmless side (the clean first) and fold, scaled so that the lowest score is the attack's log odds."""
    group = np.array([_gaussian_odds(side, attacked, noise) for side in harmless])
    group[..., 0] += _balancing_offsets([side.scores(group) for side in harmless])[:, None]
    slope, offset = log_odds(np.concatenate([side.lowest(group) for side in harmless]), attacked.lowest(group))
    group *= slope
    group[..., 0] += offset
    return group


def _balancing_offsets(harmless: list[Scores]) -> Floats:
    """One for each side's own discriminant, so that no kind of processing needs a higher threshold than clean images.

    Lowering that discriminant loses only the attacks that look like its kind, and raising the threshold loses all.
    """
    tails = np.r_[1, np.full(len(harmless) - 1, tuning.PROCESSED_BUDGET)] * tuning.BALANCED_FPR
    offsets = np.r_[0, np.full(len(harmless) - 1, float(tuning.RARITY_OF_PROCESSING))]
    for _ in range(tuning.BALANCING_ROUNDS):
        lowest = ((scores + offsets[:, None]).min(0) for scores in harmless)
        needed = np.array([np.quantile(scores, 1 - tail) for scores, tail in zip(lowest, tails, strict=True)])
        offsets = (offsets - (needed - needed[0]) / 2).clip(-tuning.MOST_BALANCING, tuning.RARITY_OF_PROCESSING)
    return offsets


def _handicap(kind: str, copies: Scores, disguised: Scores, settings: Settings) -> float:
    """How far a disguise's scores are lowered: at least so far that few harmless copies of its kind reach SURE.

    Otherwise they would push the threshold up, and attacks in no disguise would pay for it.
    """
    if recall_at(copies, disguised, min(tuning.DISGUISE_BUDGET * settings.fpr, 0.5)) < tuning.HOPELESS_RECALL:
        return NEVER
    if settings.best_f1:  # With no budget to keep them in check, all are taken to be as rare as the rarest.
        return max(DISGUISES.values())
    allowed = within_budget(copies[None], min(tuning.DISGUISE_BUDGET * settings.fpr, 0.5))
    return max(DISGUISES[kind], allowed - tuning.SURE)


def _gaussian_odds(harmless: _Side, attacked: _Side, noise: Floats) -> Floats:
    """The discriminants, scaled to the log odds that their out-of-fold scores would imply if they were Gaussian."""
    weights = moments.discriminant(harmless.distribution, attacked.distribution, noise)
    apart = moments.separation(weights[:FOLDS], [harmless.by_fold], attacked.by_fold)
    weights[:, 0] -= apart.middle
    return weights * max(apart.gap, 1e-3) / apart.variance


def ceiling_of(harmless: NDArray[Any], noise: Floats) -> NDArray[np.int64]:
    spread = np.sqrt(harmless.var(0, dtype=np.float32) + noise)
    weights = ONE * tuning.ALARM / (tuning.STRANGENESS * harmless.shape[1] * spread)
    return np.array([harmless.max(0), np.rint(weights)], np.int64)
