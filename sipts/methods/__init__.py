"""The two methods. Each supplies statistics, a fitness and a decision rule; the engine does the rest."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sipts.kernels import Planes
from sipts.methods import paper, residual
from sipts.methods.linear_rule import LinearRule
from sipts.methods.sample import Sample
from sipts.metrics import Scores
from sipts.settings import MethodName, Settings

Rule = LinearRule | paper.HistogramRule


class Method(Protocol):
    WORTH_KEEPING_FIRST: int
    """The cost from which the output of a sequence's first filter, which many share, is worth its memory."""

    def original(self, images: Planes) -> Planes:
        """The image that sequences start from."""

    def features(self, images: Planes, filtered: Planes) -> NDArray[Any]:
        """A row of integers for each image: all that a rule reads."""

    def statistics(self, blocks: Iterable[tuple[Planes, Planes]], folds: NDArray[np.uint8]) -> NDArray[np.int64]:
        """All that fitness reads of one set's images and their filtered selves. Shards add up exactly."""

    def measure(self, clean: list[NDArray[np.int64]], attacks: list[NDArray[np.int64]]) -> list[dict[str, float]]:
        """How far each attack's statistics lie from those of the clean images and of any processed copies."""

    def fitness(self, sequence: str, measures: Mapping[str, float], weights: Mapping[str, float] | None) -> float: ...

    def feature_count(self, channels: int) -> int: ...

    def rule_shape(self, channels: int, attacks: int) -> tuple[int, ...]:
        """The `shape` that a sound rule has."""

    def fit(self, sample: Sample, features: NDArray[Any], settings: Settings) -> tuple[Rule, Scores]:
        """The rule fitted on the whole sample, and each image's out-of-fold log odds for each attack."""


METHODS: dict[MethodName, Method] = {"residual": residual, "paper": paper}
