"""The `residual` method's rule: linear discriminants on texture features, and how they are fitted."""

import functools
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts.frozen import Frozen
from sipts.images.processing import DISGUISES
from sipts.images.split import FOLDS
from sipts.kernels import Flat, kernel
from sipts.methods import moments, texture
from sipts.methods.calibration import SURE, log_odds
from sipts.methods.moments import Distribution, Floats
from sipts.methods.sample import Mask, Sample
from sipts.metrics import Scores, within_budget
from sipts.settings import Settings

ONE = 2**26
"""A weight of 1 in fixed point."""

RARITY = 1
"""How much less likely, in log odds, a harmless image is to be processed than not to be."""

DISGUISE = {"jpeg": 0.8, "resize": 3}
"""The same for an attacked one. Resizing hides little, and taking it as likelier would only spend the budget.
With no budget to keep them in check, all disguises are taken to be as unlikely as the least likely."""

STRANGE, ALARM = 0.3, 6
"""How far, in standard deviations on average, features may rise beyond those of every harmless image before that
alone makes an image suspect; and the log odds that it reaches at twice as far."""

Whole = Annotated[int, Field(gt=-(2**53), lt=2**53)]


class LinearRule(Frozen):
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

    @functools.cached_property
    def _arrays(self) -> tuple[Flat, Flat]:
        return np.array(self.weights, np.int64), np.array(self.ceiling, np.int64).T.copy()

    @property
    def shape(self) -> tuple[int, ...]:
        return *self._arrays[0].shape[::3], len(self.ceiling)

    def score(self, features: NDArray[Any]) -> Scores:
        return _score(features, *self._arrays)


@kernel
def _score(features: Flat, weights: Flat, ceiling: Flat) -> Flat:
    out = np.empty((len(features), len(weights)))
    for n in range(len(features)):
        row, alarm = features[n], -ALARM * ONE
        for i in range(len(row)):
            alarm += np.int64(max(np.int32(row[i] - ceiling[0, i]), np.int32(0))) * np.int32(ceiling[1, i])
        for attack in range(len(weights)):
            highest = min(alarm, ALARM * ONE) if alarm > 0 else np.iinfo(np.int64).min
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
            out[n, attack] = highest / ONE
    return out


def fit(sample: Sample, features: NDArray[Any], settings: Settings) -> tuple[LinearRule, Scores]:
    """The rule, and every image's log odds under the rule that was fitted without its fold."""
    harmless = [_Side.of(features, sample.folds, images) for images in (sample.clean, *sample.kinds)]
    attacks = [[sample.attacked(attack), *sample.disguises(attack)] for attack in range(sample.attacks)]
    groups = [[_group(_Side.of(features, sample.folds, images), harmless) for images in forms] for forms in attacks]
    for _, *disguised in groups:
        for group, kind, copies in zip(disguised, DISGUISES, harmless[1:], strict=False):
            group[..., 0] -= _handicap(kind, copies.lowest(group), settings)
    weights = np.moveaxis(np.array(groups), 3, 0)
    weights[..., 1:] = weights[..., 1:].clip(-31, 31)  # Far beyond any real weight, and within 32 bits.
    rules = np.rint(weights * ONE).astype(np.int64, order="C")
    scores = np.empty((len(features), sample.attacks))
    for fold, held in enumerate(sample.folds == fold for fold in range(FOLDS)):
        ceiling = _ceiling(features[sample.harmless & ~held])
        scores[held] = _score(features[held], rules[fold], ceiling)
    ceiling = _ceiling(features[sample.harmless])
    return LinearRule(weights=rules[FOLDS].tolist(), ceiling=ceiling.T.tolist()), scores


def discriminant(harmless: Distribution, attacked: Distribution) -> Floats:
    return moments.discriminant(harmless, attacked, texture.ridge(attacked[0].shape[-1]))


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


def _group(attacked: _Side, harmless: list[_Side]) -> Floats:
    """Weights by harmless side (the clean first) and fold, scaled so that the lowest score is the attack's log odds."""
    group = np.array([_gaussian_odds(side, attacked) for side in harmless])
    group[1:, :, 0] += RARITY
    slope, offset = log_odds(np.concatenate([side.lowest(group) for side in harmless]), attacked.lowest(group))
    group *= slope
    group[..., 0] += offset
    return group


def _handicap(kind: str, copies: Scores, settings: Settings) -> float:
    """How far a disguise's scores are lowered: at least so far that few harmless copies of its kind reach SURE.

    Otherwise they would push the threshold up, and attacks in no disguise would pay for it.
    """
    if settings.best_f1:
        return max(DISGUISE.values())
    return max(DISGUISE[kind], within_budget(copies[None], min(2 * settings.fpr, 0.5)) - SURE)


def _gaussian_odds(harmless: _Side, attacked: _Side) -> Floats:
    """The discriminants, scaled to the log odds that their out-of-fold scores would imply if they were Gaussian."""
    weights = discriminant(harmless.distribution, attacked.distribution)
    apart = moments.separation(weights[:FOLDS], [harmless.by_fold], attacked.by_fold)
    weights[:, 0] -= apart.middle
    return weights * max(apart.gap, 1e-3) / apart.variance


def _ceiling(harmless: NDArray[Any]) -> NDArray[np.int64]:
    spread = np.sqrt(harmless.var(0, dtype=np.float32) + texture.ridge(harmless.shape[1]))
    return np.array([harmless.max(0), np.rint(ONE * ALARM / (STRANGE * harmless.shape[1] * spread))], np.int64)
