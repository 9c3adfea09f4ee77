"""The default method: texture features of the signed colour residual, a linear rule, and out-of-fold d′."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts import sequences
from sipts.frozen import Frozen
from sipts.images.split import FOLDS
from sipts.kernels import Flat, Planes, kernel
from sipts.methods import moments, texture
from sipts.methods.sample import Mask, Sample
from sipts.metrics import Scores
from sipts.settings import Settings

ONE = 2**26
"""A weight of 1 in fixed point."""

RARITY = 1.0
"""How much less likely, in log odds, an image is to be processed in some way than to be as the clean ones are."""

COST_PENALTY = 0.002
"""The share of its fitness that a sequence gives up for each unit of cost, so that the cheaper of equals wins."""

STRANGE, ALARM = 0.3, 30
"""How far, in standard deviations on average, features may rise beyond those of every harmless image before that
alone makes an image suspect; and the log odds that it reaches at twice as far."""

Whole = Annotated[int, Field(gt=-(2**53), lt=2**53)]


class LinearRule(Frozen):
    """For each attack, a discriminant against the clean images and one against each kind of processed copy.

    An image looks attacked only as far as it differs from all of them, so the lowest score counts. Each has an offset
    and then weights, as integers, so that scores are exact on every machine.

    Far from the images that it was fitted on, a discriminant may point either way. So an image whose features rise
    well above the `ceiling` of the harmless ones is suspect whatever they say.
    """

    kind: Literal["linear"] = "linear"
    weights: tuple[tuple[tuple[Whole, ...], ...], ...]
    ceiling: tuple[tuple[Whole, Whole], ...]
    """For each feature, its highest harmless value, and the weight of any excess."""

    @functools.cached_property
    def _arrays(self) -> tuple[Flat, Flat]:
        return np.array(self.weights, np.int64), np.array(self.ceiling, np.int64).T.copy()

    @property
    def shape(self) -> tuple[int, ...]:
        return *self._arrays[0].shape[::2], len(self.ceiling)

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
            lowest = np.iinfo(np.int64).max
            for head in weights[attack]:
                total = head[0]
                for i in range(len(row)):
                    total += np.int64(row[i]) * np.int32(head[i + 1])
                lowest = min(lowest, total)
            out[n, attack] = (max(lowest, min(alarm, ALARM * ONE)) if alarm > 0 else lowest) / ONE
    return out


def original(images: Planes) -> Planes:
    return images


def features(images: Planes, filtered: Planes) -> NDArray[Any]:
    return texture.texture(images, filtered)


def statistics(blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]) -> NDArray[np.int64]:
    return moments.pack(np.concatenate([features(*block) for block in blocks]), folds)


def measure(clean: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]) -> list[dict[str, float]]:
    harmless = [moments.unpack(packed) for packed in clean]
    reference = moments.mean_and_covariance(*map(moments.without_each_fold, harmless))
    measures = []
    for attacked in map(moments.unpack, attacks):
        weights = _discriminant(reference, moments.mean_and_covariance(moments.without_each_fold(attacked)))
        apart = moments.separation(weights, harmless, attacked)
        spreads = {"clean_spread": apart.clean_spread, "attack_spread": apart.attack_spread}
        measures.append({"d_prime": apart.gap / math.sqrt(apart.variance), "gap": apart.gap, **spreads})
    return measures


def fitness(sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float:
    return measures["d_prime"] - abs(measures["d_prime"]) * COST_PENALTY * sequences.cost(sequence)


def rule_shape(channels: int, attacks: int) -> tuple[int, ...]:
    return attacks, 1 + texture.count(channels), texture.count(channels)


def fit(sample: Sample, features: NDArray[Any], settings: Settings) -> tuple[LinearRule, Scores]:
    def by_fold(images: Mask) -> moments.Floats:
        return moments.unpack(moments.pack(features[images], sample.folds[images]))

    harmless = [_Side.of(by_fold(images)) for images in (sample.clean, *sample.kinds)]
    attacks = [_Side.of(by_fold(sample.attacked(a))) for a in range(sample.attacks)]
    weights = np.array([[_log_odds(side, attacked) for side in harmless] for attacked in attacks])
    weights[:, 1:, :, 0] += RARITY
    weights[..., 1:] = weights[..., 1:].clip(-31, 31)  # Far beyond any real weight, and within 32 bits.
    rules = np.rint(weights.transpose(2, 0, 1, 3) * ONE).astype(np.int64, order="C")
    scores = np.empty((len(features), sample.attacks))
    for fold, held in enumerate(sample.folds == fold for fold in range(FOLDS)):
        scores[held] = _score(features[held], rules[fold], _ceiling(features[sample.harmless & ~held]))
    return LinearRule(weights=rules[FOLDS].tolist(), ceiling=_ceiling(features[sample.harmless]).T.tolist()), scores


def _ceiling(harmless: NDArray[Any]) -> NDArray[np.int64]:
    spread = np.sqrt(harmless.var(0, dtype=np.float32) + texture.ridge(harmless.shape[1]))
    return np.array([harmless.max(0), np.rint(ONE * ALARM / (STRANGE * harmless.shape[1] * spread))], np.int64)


class _Side(NamedTuple):
    """One class: its moments by fold, and its distribution without each fold and then with all."""

    by_fold: moments.Floats
    distribution: moments.Distribution

    @classmethod
    def of(cls, by_fold: moments.Floats) -> "_Side":
        training = np.concatenate([moments.without_each_fold(by_fold), by_fold.sum(0, keepdims=True)])
        return cls(by_fold, moments.mean_and_covariance(training))


def _log_odds(harmless: _Side, attacked: _Side) -> moments.Floats:
    """The discriminants, scaled to the log odds that their out-of-fold scores imply."""
    weights = _discriminant(harmless.distribution, attacked.distribution)
    apart = moments.separation(weights[:FOLDS], [harmless.by_fold], attacked.by_fold)
    weights[:, 0] -= apart.middle
    return weights * max(apart.gap, 1e-3) / apart.variance


def _discriminant(harmless: moments.Distribution, attacked: moments.Distribution) -> moments.Floats:
    return moments.discriminant(harmless, attacked, texture.ridge(attacked[0].shape[-1]))
