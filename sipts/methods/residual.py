"""The default method: texture features of the signed colour residual, a linear rule, and out-of-fold d′."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from sipts import sequences
from sipts.kernels import Planes
from sipts.methods import linear_rule, moments, texture

COST_PENALTY = 0.002
"""The share of its fitness that a sequence gives up for each unit of cost, so that the cheaper of equals wins."""

WORTH_KEEPING_FIRST = 4  # Beside the features, a cheaper filter's time hardly counts.

features, feature_count, fit = texture.texture, texture.count, linear_rule.fit


def original(images: Planes) -> Planes:
    return images


def statistics(blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]) -> NDArray[np.int64]:
    return moments.pack(np.concatenate([features(*block) for block in blocks]), folds)


def measure(clean: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]) -> list[dict[str, float]]:
    harmless = [moments.unpack(packed) for packed in clean]
    reference = moments.mean_and_covariance(*map(moments.without_each_fold, harmless))
    measures = []
    for attacked in map(moments.unpack, attacks):
        weights = linear_rule.discriminant(reference, moments.mean_and_covariance(moments.without_each_fold(attacked)))
        apart = moments.separation(weights, harmless, attacked)
        spreads = {"clean_spread": apart.clean_spread, "attack_spread": apart.attack_spread}
        measures.append({"d_prime": apart.gap / math.sqrt(apart.variance), "gap": apart.gap, **spreads})
    return measures


def fitness(sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float:
    return measures["d_prime"] - abs(measures["d_prime"]) * COST_PENALTY * sequences.cost(sequence)


def rule_shape(channels: int, attacks: int) -> tuple[int, ...]:
    return attacks, 1 + texture.count(channels), texture.count(channels)
