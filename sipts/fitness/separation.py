"""The default fitness: how many standard deviations, d′, a linear discriminant puts between the classes out of fold."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from sipts import sequences, tuning
from sipts.features import FeatureSet, Layout
from sipts.kernels import Planes
from sipts.rules import moments

WORTH_KEEPING_FIRST = 4  # Beside the features, a cheaper filter's time hardly counts.


def statistics(
    features: FeatureSet, blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]
) -> NDArray[np.int64]:
    return moments.pack(np.concatenate([features.of(*block).by_image() for block in blocks]), folds)


def measure(
    layout: Layout, harmless: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]
) -> list[dict[str, float]]:
    sides = [moments.unpack(packed) for packed in harmless]
    reference = moments.mean_and_covariance(*map(moments.without_each_fold, sides))
    measures = []
    for attacked in map(moments.unpack, attacks):
        distribution = moments.mean_and_covariance(moments.without_each_fold(attacked))
        apart = moments.separation(moments.discriminant(reference, distribution, layout.noise), sides, attacked)
        spreads = {"clean_spread": apart.clean_spread, "attack_spread": apart.attack_spread}
        measures.append({"d_prime": apart.gap / math.sqrt(apart.variance), "gap": apart.gap, **spreads})
    return measures


def fitness(sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float:
    return measures["d_prime"] - abs(measures["d_prime"]) * tuning.COST_PENALTY * sequences.cost(sequence)
