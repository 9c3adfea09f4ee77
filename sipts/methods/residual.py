"""The default method: texture features of the signed colour residual, a linear rule, and out-of-fold d′."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts import sequences
from sipts.frozen import Frozen
from sipts.images.split import FOLDS
from sipts.kernels import Planes
from sipts.methods import moments, texture
from sipts.methods.sample import Sample
from sipts.metrics import Scores
from sipts.settings import Settings

ONE = 2**36
"""A weight of 1 in fixed point."""

COST_PENALTY = 0.002
"""The share of its fitness that a sequence gives up for each unit of cost, so that the cheaper of equals wins."""


class LinearRule(Frozen):
    """Integer weights for each attack, the first being the offset, so that scores are exact on every machine."""

    kind: Literal["linear"] = "linear"
    weights: tuple[tuple[Annotated[int, Field(gt=-(2**53), lt=2**53)], ...], ...]

    @functools.cached_property
    def _matrix(self) -> NDArray[np.int64]:
        return np.array(self.weights, np.int64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._matrix.shape

    def score(self, features: NDArray[Any]) -> Scores:
        return (features @ self._matrix[:, 1:].T + self._matrix[:, 0]) / ONE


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
        weights = _discriminant(reference, moments.without_each_fold(attacked))
        low, low_square = np.mean([moments.score_moments(weights, part) for part in harmless], axis=0)
        high, high_square = moments.score_moments(weights, attacked)
        spreads = max(low_square - low**2, 0), max(high_square - high**2, 0)
        pooled = moments.CLEAN_WEIGHT * spreads[0] + (1 - moments.CLEAN_WEIGHT) * spreads[1]
        measures.append(
            {
                "d_prime": (high - low) / math.sqrt(pooled + 1e-6),
                "gap": high - low,
                "clean_spread": math.sqrt(spreads[0]),
                "attack_spread": math.sqrt(spreads[1]),
            }
        )
    return measures


def fitness(sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float:
    return measures["d_prime"] - abs(measures["d_prime"]) * COST_PENALTY * sequences.cost(sequence)


def rule_shape(channels: int, attacks: int) -> tuple[int, ...]:
    return attacks, 1 + texture.count(channels)


def fit(sample: Sample, features: NDArray[Any], settings: Settings) -> tuple[LinearRule, Scores]:
    def with_and_without_folds(mask: NDArray[np.bool_]) -> moments.Floats:
        by_fold = moments.unpack(moments.pack(features[mask], sample.folds[mask]))
        return np.concatenate([moments.without_each_fold(by_fold), by_fold.sum(0, keepdims=True)])

    harmless = [with_and_without_folds(mask) for mask in (sample.clean, sample.processed) if mask.any()]
    reference = moments.mean_and_covariance(*harmless)
    attacks = [with_and_without_folds(sample.attacked(a)) for a in range(sample.attacks)]
    weights = np.stack([_discriminant(reference, attacked) for attacked in attacks], axis=-1)
    scores = np.empty((len(features), sample.attacks))
    for fold in range(FOLDS):
        scores[sample.folds == fold] = features[sample.folds == fold] @ weights[fold, 1:] + weights[fold, 0]
    return LinearRule(weights=np.rint(weights[FOLDS].T * ONE).astype(np.int64).tolist()), scores


def _discriminant(reference: tuple[moments.Floats, moments.Floats], attacked: moments.Floats) -> moments.Floats:
    return moments.discriminant(reference, moments.mean_and_covariance(attacked), texture.ridge(attacked.shape[-1] - 1))
