"""How a search ranks candidates. Workers sum statistics, and the orchestrator turns the sums into measures."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sipts.features import FeatureSet, Layout
from sipts.fitness import histogram_distances, separation
from sipts.kernels import Planes

Sums = NDArray[np.int64]


class Fitness(Protocol):
    WORTH_KEEPING_FIRST: int
    """The cost from which the output of a sequence's first filter, which many share, is worth its memory."""

    def statistics(
        self, features: FeatureSet, blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]
    ) -> Sums:
        """All that it reads of some images and their filtered selves. Shards add up exactly."""

    def measure(self, layout: Layout, harmless: list[Sums], attacks: list[Sums]) -> list[dict[str, float]]:
        """How far each attack's statistics lie from those of the clean images and of any processed copies."""

    def fitness(self, sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float: ...


FITNESS: dict[str, Fitness] = {"separation": separation, "histogram_distances": histogram_distances}
