"""Linear discriminants on an image's features, and how they are fitted."""

import functools
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts import tuning
from sipts.features import Features
from sipts.images.processing import PROCESSING
from sipts.images.split import FOLDS
from sipts.kernels import Flat, kernel
from sipts.metrics import Scores, within_budget
from sipts.roles import Mask
from sipts.rules import moments
from sipts.rules.calibration import log_odds
from sipts.rules.moments import Distribution, Floats
from sipts.rules.rule import Rule, Training, decision_rule
from sipts.settings import Settings

ONE = 2**26
"""A weight of 1 in fixed point."""

Whole = Annotated[int, Field(gt=-(2**53), lt=2**53)]


@decision_rule
class LinearRule(Rule):
    """Each attack has groups of discriminants: one for its images as given, and one for each disguise of them.

    A group's discriminants set those images against the clean ones and against each kind of copy of them. An image is
    like the group's only as far as it differs from all of these, so the group's lowest score counts, and the attack's
    highest group. Each has an offset and then weights, as integers, so that scores are exact on every machine.

    Far from the images that it was fitted on, a discriminant may point either way. So an image whose features rise
    well above the `ceiling` of the harmless ones is suspect whatever they say.
    """

    kind: Literal["linear"] = "linear"
    weights: tuple[tuple[tuple[tuple[Whole, ...], ...], ...], ...]
    """By attack, group and discriminant."""
    ceiling: tuple[tuple[Whole, Whole], ...]
    """For each feature, its highest harmless value, and the weight of any excess."""
    alarm: Whole
    """The highest score that excess can give. Excess counts from minus that, and only once it is above 0."""
    one: int = Field(gt=0, lt=2**53)
    """A log odds of 1 in all these integers."""

    @functools.cached_property
    def _arrays(self) -> tuple[Flat, Flat]:
        return np.array(self.weights, np.int64), np.array(self.ceiling, np.int64).T.copy()

    def score(self, features: Features) -> Scores:
        return _score(features.by_image(), *self._arrays, self.alarm) / self.one

    def fits(self, features: int, attacks: int) -> bool:
        return self._arrays[0].shape[::3] == (attacks, 1 + features) and len(self.ceiling) == features

    @classmethod
    def fit_and_validate(cls, training: Training) -> tuple[Self, Scores]:
        images, rows, noise = training.images, training.features.by_image(), training.layout.noise
        weights = np.moveaxis(np.array(list(_groups_by_attack(training, rows))), 3, 0)
        weights[..., 1:] = weights[..., 1:].clip(-31, 31)  # Far beyond any real weight, and within 32 bits.
        by_fold, alarm = np.rint(weights * ONE).astype(np.int64, order="C"), tuning.ALARM * ONE
        scores = np.empty((len(rows), len(images.attacks)))
        for fold, held in enumerate(images.by_fold()):
            scores[held] = (
                _score(rows[held], by_fold[fold], _ceiling(rows[images.harmless & ~held], noise), alarm) / ONE
            )
        ceiling = _ceiling(rows[images.harmless], noise)
        return cls(weights=by_fold[FOLDS].tolist(), ceiling=ceiling.T.tolist(), alarm=alarm, one=ONE), scores


@kernel
def _score(features: Flat, weights: Flat, ceiling: Flat, loudest: int) -> Flat:
    out = np.empty((len(features), len(weights)))
    for n in range(len(features)):
        row, alarm = features[n], -loudest
        for i in range(len(row)):
            alarm += np.int64(max(np.int32(row[i] - ceiling[0, i]), np.int32(0))) * np.int32(ceiling[1, i])
        for attack in range(len(weights)):
            highest = min(alarm, loudest) if alarm > 0 else np.iinfo(np.int64).min
            for group in range(weights.shape[1]):
                lowest = np.iinfo(np.int64).max
                for line in range(weights.shape[2]):
                    total = weights[attack, group, line, 0]
                    for i in range(len(row)):
                        total += np.int64(row[i]) * np.int32(weights[attack, group, line, i + 1])
                    lowest = min(lowest, total)
                    if lowest <= highest:  # The rest of the group could only lower it further.
                        break
                highest = max(highest, lowest)
            out[n, attack] = highest
    return out


def _groups_by_attack(training: Training, rows: NDArray[Any]) -> Iterator[list[Floats]]:
    images, noise = training.images, training.layout.noise
    copies = {kind: _Side.of(rows, images.folds, mask) for kind, mask in images.copies().items()}
    harmless = [_Side.of(rows, images.folds, images.clean), *copies.values()]
    for attack in images.attacks:
        groups = [_group(_Side.of(rows, images.folds, images.as_given(attack)), harmless, noise)]
        for kind, mask in images.copies(attack).items():
            groups.append(group := _group(_Side.of(rows, images.folds, mask), harmless, noise))
            group[..., 0] -= _handicap(kind, copies[kind].lowest(group), training.settings)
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

    def lowest(self, group: Floats) -> Scores:
        """Each image's score, out of fold."""
        return np.concatenate([(group[:, f, 1:] @ x.T + group[:, f, :1]).min(0) for f, x in enumerate(self.rows)])


def _group(attacked: _Side, harmless: list[_Side], noise: Floats) -> Floats:
    """Weights by harmless side (the clean first) and fold, scaled so that the lowest score is the attack's log odds."""
    group = np.array([_gaussian_odds(side, attacked, noise) for side in harmless])
    group[1:, :, 0] += tuning.RARITY_OF_PROCESSING
    slope, offset = log_odds(np.concatenate([side.lowest(group) for side in harmless]), attacked.lowest(group))
    group *= slope
    group[..., 0] += offset
    return group


def _handicap(kind: str, copies: Scores, settings: Settings) -> float:
    """How far a disguise's scores are lowered: at least so far that few harmless copies of its kind reach SURE.

    Otherwise they would push the threshold up, and attacks in no disguise would pay for it.
    """
    if settings.best_f1:  # With no budget to keep them in check, all are taken to be as rare as the rarest.
        return max(PROCESSING[name].rarity_as_disguise or 0 for name in PROCESSING.names())
    allowed = within_budget(copies[None], min(tuning.DISGUISE_BUDGET * settings.fpr, 0.5))
    return max(PROCESSING[kind].rarity_as_disguise or 0, allowed - tuning.SURE)


def _gaussian_odds(harmless: _Side, attacked: _Side, noise: Floats) -> Floats:
    """The discriminants, scaled to the log odds that their out-of-fold scores would imply if they were Gaussian."""
    weights = moments.discriminant(harmless.distribution, attacked.distribution, noise)
    apart = moments.separation(weights[:FOLDS], [harmless.by_fold], attacked.by_fold)
    weights[:, 0] -= apart.middle
    return weights * max(apart.gap, 1e-3) / apart.variance


def _ceiling(harmless: NDArray[Any], noise: Floats) -> NDArray[np.int64]:
    spread = np.sqrt(harmless.var(0, dtype=np.float32) + noise)
    weights = ONE * tuning.ALARM / (tuning.STRANGENESS * harmless.shape[1] * spread)
    return np.array([harmless.max(0), np.rint(weights)], np.int64)
