"""The linear rule: discriminants on an image's features. `linear_fitting` finds them."""

import functools
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from sipts import tuning
from sipts.differentiable import Tensor, floor, with_gradient_of
from sipts.features import Features
from sipts.images.split import FOLDS
from sipts.kernels import Flat, kernel
from sipts.metrics import Scores
from sipts.rules.linear_fitting import ONE, ceiling_of, groups_by_attack
from sipts.rules.rule import Rule, Training, decision_rule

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

    def statement(self, features: Tensor) -> Tensor:
        rows = floor(features.mean(1))
        weights, (ceiling, excess_weights) = map(rows.new_tensor, self._arrays)
        lines = (rows @ weights[..., 1:].flatten(0, 2).T).unflatten(1, weights.shape[:3]) + weights[..., 0]
        odds = lines.amin(-1).amax(-1)
        alarm = ((rows - ceiling).relu() @ excess_weights - self.alarm)[:, None]
        capped = with_gradient_of(alarm, alarm.clamp(max=self.alarm))  # An image beyond the cap is still led back.
        return odds.maximum(capped).where(alarm > 0, odds) / self.one

    def fits(self, features: int, attacks: int) -> bool:
        return self._arrays[0].shape[::3] == (attacks, 1 + features) and len(self.ceiling) == features

    @classmethod
    def fit_and_validate(cls, training: Training) -> tuple[Self, Scores]:
        images, rows, noise = training.images, training.features.by_image(), training.layout.noise
        weights = np.moveaxis(np.array(list(groups_by_attack(training, rows))), 3, 0)
        weights[..., 1:] = weights[..., 1:].clip(-31, 31)  # Far beyond any real weight, and within 32 bits.
        by_fold, alarm = np.rint(weights * ONE).astype(np.int64, order="C"), tuning.ALARM * ONE
        scores = np.empty((len(rows), len(images.attacks)))
        for fold, held in enumerate(images.by_fold()):
            scores[held] = (
                _score(rows[held], by_fold[fold], ceiling_of(rows[images.harmless & ~held], noise), alarm) / ONE
            )
        ceiling = ceiling_of(rows[images.harmless], noise)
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
