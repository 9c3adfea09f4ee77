"""The paper's three decisions. Each scores difference histograms, given in shares of UNIT."""

import functools
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts import tuning
from sipts.differentiable import Tensor, stack, with_gradient_of
from sipts.features.histogram import UNIT
from sipts.frozen import Frozen
from sipts.metrics import Scores

LEVELS = np.arange(256)

Histograms = NDArray[np.int32]
Reference = Annotated[tuple[Annotated[int, Field(ge=0, le=UNIT)], ...], Field(min_length=256, max_length=256)]


def _average(histograms: Histograms) -> Scores:
    return histograms @ LEVELS / UNIT


def _distance(histograms: Histograms, reference: Reference) -> Scores:
    gap = histograms - np.array(reference)
    return np.sqrt(np.einsum("ij,ij->i", gap, gap)) / UNIT


def _stated_average(histograms: Tensor) -> Tensor:
    return histograms @ histograms.new_tensor(LEVELS) / UNIT


def _stated_distance(histograms: Tensor, reference: Reference) -> Tensor:
    return (histograms - histograms.new_tensor(reference)).norm(dim=1) / UNIT


def _reference(histograms: Histograms) -> Reference:
    return tuple(np.rint(histograms.mean(0)).astype(int).tolist())


class Range(Frozen):
    """The histogram average lies in the attacked range. A score above −1 is within mean ± σ."""

    kind: Literal["range"] = "range"
    mean: float
    deviation: float = Field(gt=0)

    @classmethod
    def fit(cls, clean: Histograms, attacked: Histograms) -> Self:
        return cls(mean=_average(attacked).mean(), deviation=_average(attacked).std() + 1e-3)

    def score(self, histograms: Histograms) -> Scores:
        return -np.abs(_average(histograms) - self.mean) / self.deviation

    def statement(self, histograms: Tensor) -> Tensor:
        return -(_stated_average(histograms) - self.mean).abs() / self.deviation


class Nearest(Frozen):
    """The histogram is nearer to the attacked images' mean than to the clean ones'."""

    kind: Literal["nearest"] = "nearest"
    clean: Reference
    attacked: Reference

    @classmethod
    def fit(cls, clean: Histograms, attacked: Histograms) -> Self:
        return cls(clean=_reference(clean), attacked=_reference(attacked))

    def score(self, histograms: Histograms) -> Scores:
        return _distance(histograms, self.clean) - _distance(histograms, self.attacked)

    def statement(self, histograms: Tensor) -> Tensor:
        return _stated_distance(histograms, self.clean) - _stated_distance(histograms, self.attacked)


class Neighbours(Frozen):
    """The attacked share of the nearest examples, by histogram average and distance from the clean mean."""

    kind: Literal["knn"] = "knn"
    clean: Reference
    examples: tuple[tuple[float, float], ...] = Field(min_length=2)
    """As many clean examples as attacked ones, the clean first."""
    voters: int = Field(ge=1)

    @classmethod
    def fit(cls, clean: Histograms, attacked: Histograms) -> Self:
        reference, count = _reference(clean), min(len(clean), len(attacked), tuning.REMEMBERED_EXAMPLES)
        chosen = np.concatenate([s[np.arange(count) * len(s) // count] for s in (clean, attacked)])
        examples = np.c_[_average(chosen), _distance(chosen, reference)]
        return cls(clean=reference, examples=examples.tolist(), voters=tuning.NEIGHBOURS)

    @functools.cached_property
    def _index(self) -> tuple[Any, Scores]:
        from scipy.spatial import KDTree  # Slow to import, and only this rule needs it.

        spread = np.std(self.examples, axis=0) + 1e-9
        return KDTree(self.examples / spread), spread

    def score(self, histograms: Histograms) -> Scores:
        tree, spread = self._index
        points = np.c_[_average(histograms), _distance(histograms, self.clean)] / spread
        _, nearest = tree.query(points, range(1, min(self.voters, tree.n // 2) + 1))
        return (nearest >= tree.n // 2).mean(1)

    def statement(self, histograms: Tensor) -> Tensor:
        examples, half = histograms.new_tensor(self.examples), len(self.examples) // 2
        points = stack([_stated_average(histograms), _stated_distance(histograms, self.clean)], 1)
        spread = examples.std(0, correction=0) + 1e-9
        distances = ((points[:, None] - examples) / spread).norm(dim=2)
        nearest = distances.topk(min(self.voters, half), largest=False).indices
        # A vote is flat nearly everywhere, and the distance that it reads is mostly sampling noise. So the slope only
        # pulls the histogram average toward the clean one.
        gap = (points[:, 0] - _stated_average(histograms.new_tensor(self.clean))).abs() / spread[0]
        return with_gradient_of(gap, (nearest >= half).to(gap.dtype).mean(1))


Decision = Annotated[Range | Nearest | Neighbours, Field(discriminator="kind")]
DECISIONS: dict[str, type[Range | Nearest | Neighbours]] = {"nearest": Nearest, "range": Range, "knn": Neighbours}
