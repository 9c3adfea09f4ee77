"""The fitness of Gupta, Dasgupta and Akhtar (2020): six distances between two datasets' mean histograms."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from sipts.features import FeatureSet, Layout
from sipts.features.histogram import whole_block
from sipts.kernels import Planes
from sipts.metrics import Scores
from sipts.rules.histogram_decisions import LEVELS

IMAGE_WEIGHT = 2**36
"""What one image adds to a dataset's histogram whatever its size, so that the sum is an exact mean of shares."""

EMPTY_BIN = 1e-9
WORTH_KEEPING_FIRST = 2


def statistics(
    features: FeatureSet, blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]
) -> NDArray[np.int64]:
    total = np.zeros((2, 256), np.int64)
    for images, filtered in blocks:
        height, width = images.shape[2:]
        weights = [[IMAGE_WEIGHT // (height * width)], [IMAGE_WEIGHT // max((height - 2) * (width - 2), 1)]]
        total += whole_block(images, filtered) * weights
    return total


def measure(
    layout: Layout, harmless: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]
) -> list[dict[str, float]]:
    """The six measures, each brought into [½, 1) by a fixed map, which owes nothing to the rest of the population.

    Equation 13 divides each measure by the others, so with measures near 0 it would favour the sequence that does
    nothing. The cross-entropies are counted above the entropy, which two equal datasets would have too.
    """
    shares = np.array([sum(harmless), *attacks], np.float64)
    shares /= np.maximum(shares.sum(-1, keepdims=True), 1)
    means = (shares[:, 0] * LEVELS).sum(1, keepdims=True)
    deviations = np.sqrt((shares[:, 0] * (LEVELS - means) ** 2).sum(1, keepdims=True)) + 1
    values, patterns = shares[:, 0] + EMPTY_BIN, shares[:, 1]
    densities = np.exp(-0.5 * ((LEVELS - means) / deviations) ** 2) / (deviations * np.sqrt(2 * np.pi)) + EMPTY_BIN
    raw = {
        "average": (means[1:, 0] - means[0, 0]) ** 2,
        "euclidean": np.linalg.norm(values[1:] - values[0], axis=1),
        "cross_entropy": _excess_cross_entropy(values),
        "density": _excess_cross_entropy(densities / densities.sum(1, keepdims=True)),
        "loss": -1 / (np.log(values[0]) + np.log(np.maximum(1 - values[1:], EMPTY_BIN))).sum(1),
        "lbp": np.linalg.norm(patterns[1:] - patterns[0], axis=1),
    }
    return [{name: 1 - 0.5 / (1 + x[a]) for name, x in raw.items()} for a in range(len(attacks))]


def _excess_cross_entropy(shares: Scores) -> Scores:
    """Of each later row against the first."""
    return (shares[1:] * np.log(shares[1:] / shares[0])).sum(1)


def fitness(sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float:
    """Equation 13. Unless weights are given, a measure's is its value over the sum of the others (8 to 12)."""
    total = sum(measures.values())
    weights = weights or {name: value / (total - value) for name, value in measures.items()}
    return sum(weight * measures[name] for name, weight in weights.items())
