"""The method of Gupta, Dasgupta and Akhtar (2020): histograms of the grey difference image."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sipts import metrics
from sipts.filters.colour import luminance
from sipts.frozen import Frozen
from sipts.images.split import FOLDS
from sipts.kernels import Planes
from sipts.methods import histograms
from sipts.methods.calibration import log_odds
from sipts.methods.paper_rules import DECISIONS, LEVELS, UNIT, Decision, Histograms
from sipts.methods.sample import Mask, Sample
from sipts.metrics import Scores
from sipts.settings import Settings

IMAGE_WEIGHT = 2**36
"""What one image adds to a set's histogram whatever its size, so that the sum is an exact mean of shares."""

EMPTY_BIN = 1e-9
WORTH_KEEPING_FIRST = 2


class HistogramRule(Frozen):
    kind: Literal["histogram"] = "histogram"
    decisions: tuple[Decision, ...]
    calibration: tuple[tuple[float, float], ...]
    """For each attack, as the decisions are: the slope and offset that turn its score into log odds."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.decisions), len(self.calibration)

    def score(self, features: NDArray[Any]) -> Scores:
        slopes, offsets = np.array(self.calibration).T
        return np.stack([decision.score(features) for decision in self.decisions], axis=1) * slopes + offsets


def original(images: Planes) -> Planes:
    return luminance(images)


def features(images: Planes, filtered: Planes) -> NDArray[Any]:
    return (histograms.each_image(images, filtered) * UNIT // images[0].size).astype(np.int32)


def statistics(blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]) -> NDArray[np.int64]:
    total = np.zeros((2, 256), np.int64)
    for images, filtered in blocks:
        height, width = images.shape[2:]
        weights = [[IMAGE_WEIGHT // (height * width)], [IMAGE_WEIGHT // max((height - 2) * (width - 2), 1)]]
        total += histograms.whole_block(images, filtered) * weights
    return total


def measure(clean: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]) -> list[dict[str, float]]:
    """The six measures, each brought into [½, 1) by a fixed map, which owes nothing to the rest of the population.

    Equation 13 divides each measure by the others, so with measures near 0 it would favour the sequence that does
    nothing. The cross-entropies are counted above the entropy, which two equal sets would have too.
    """
    shares = np.array([sum(clean), *attacks], np.float64)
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


def feature_count(channels: int) -> int:
    return len(LEVELS)


def rule_shape(channels: int, attacks: int) -> tuple[int, ...]:
    return attacks, attacks


def fit(sample: Sample, features: NDArray[Any], settings: Settings) -> tuple[HistogramRule, Scores]:
    decisions, calibration, logits = [], [], []
    for attacked in map(sample.attacked, range(sample.attacks)):
        kind: str = settings.rule
        if kind == "auto":
            pair = sample.clean | attacked
            kind = _best_kind(sample.only(pair), features[pair], attacked[pair])
        decisions.append(DECISIONS[kind].fit(features[sample.clean], features[attacked]))
        scores = _out_of_fold(kind, sample, features, attacked)
        slope, offset = log_odds(scores[sample.clean], scores[attacked])
        calibration.append((slope, offset))
        logits.append(scores * slope + offset)
    return HistogramRule(decisions=tuple(decisions), calibration=tuple(calibration)), np.stack(logits, axis=1)


def _best_kind(sample: Sample, features: Histograms, attacked: Mask) -> str:
    def area(kind: str) -> float:
        scores = _out_of_fold(kind, sample, features, attacked)
        return metrics.auc(scores[sample.clean], scores[attacked])

    return max(DECISIONS, key=area)


def _out_of_fold(kind: str, sample: Sample, features: Histograms, attacked: Mask) -> Scores:
    scores = np.empty(len(features))
    for held in (sample.folds == fold for fold in range(FOLDS)):
        decision = DECISIONS[kind].fit(features[sample.clean & ~held], features[attacked & ~held])
        scores[held] = decision.score(features[held])
    return scores
