"""What a feature set is, and the features that it yields."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts.differentiable import Tensor
from sipts.errors import SiptsError
from sipts.kernels import Planes
from sipts.registry import Registry

Compute = Callable[[Planes, Planes], NDArray[Any]]
Statement = Callable[[Tensor, Tensor], Tensor]


class Block(NamedTuple):
    """A run of features of one kind."""

    name: str
    size: int
    noise: float = 1
    """The variance below which their differences mean nothing. A rule adds it to what it measures."""


class Layout(tuple[Block, ...]):
    @functools.cached_property
    def size(self) -> int:
        return sum(block.size for block in self)

    @property
    def noise(self) -> NDArray[np.float64]:
        return np.repeat([float(block.noise) for block in self], [block.size for block in self])


@dataclass(frozen=True)
class Features:
    """A row for each region of each image. Most feature sets take the whole image as its one region."""

    rows: NDArray[Any]
    regions: NDArray[np.int64]
    """How many rows each image has."""

    def __len__(self) -> int:
        return len(self.regions)

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        if len(parts) == 1:
            return parts[0]
        return cls(np.concatenate([part.rows for part in parts]), np.concatenate([part.regions for part in parts]))

    @property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.regions) - self.regions

    def by_image(self) -> NDArray[Any]:
        """A row for each image: the mean of its regions, rounded down."""
        if len(self.rows) == len(self):
            return self.rows
        return (np.add.reduceat(self.rows, self.starts, dtype=np.int64) // self.regions[:, None]).astype(np.int16)

    def only(self, images: NDArray[np.bool_]) -> "Features":
        return Features(self.rows[images.repeat(self.regions)], self.regions[images])

    def to_array(self) -> NDArray[Any]:
        """One array, for a task's result: each row is followed by 1 if it is an image's first."""
        firsts = np.zeros((len(self.rows), 1), self.rows.dtype)
        firsts[self.starts] = 1
        return np.hstack([self.rows, firsts])

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> "Features":
        return cls(np.ascontiguousarray(array[:, :-1]), np.diff(np.flatnonzero(array[:, -1]), append=len(array)))


def as_they_are(images: Planes) -> Planes:
    return images


@dataclass(frozen=True)
class FeatureSet:
    name: str
    version: int
    compute: Compute
    layout: Callable[[int], Layout]
    """For images of so many channels."""
    rule: str
    view: Callable[[Planes], Planes]
    statement: Statement | None

    def of(self, images: Planes, filtered: Planes) -> Features:
        values, size = self.compute(images, filtered), self.layout(images.shape[1]).size
        # Kernels check no bounds, and only sums of integers are the same in any order.
        if not (values.ndim > 1 and values.size and values.shape[:: values.ndim - 1] == (len(images), size)):
            raise SiptsError(f"The feature set {self.name} gave shape {values.shape}, not {len(images)}×{size}.")
        if values.dtype.kind != "i":
            raise SiptsError(f"The feature set {self.name} gave {values.dtype}, not signed integers.")
        rows = values.reshape(-1, size)
        return Features(rows, np.full(len(images), len(rows) // len(images)))


FEATURE_SETS: Registry[FeatureSet] = Registry("feature set", "sipts.features")


def feature_set(
    *,
    version: int,
    blocks: Callable[[int], Sequence[Block]],
    rule: str = "linear",
    view: Callable[[Planes], Planes] = as_they_are,
    statement: Statement | None = None,
) -> Callable[[Compute], Compute]:
    """Register `function(images, filtered)` under its own name. It returns N×F or N×regions×F small integers.

    `blocks(channels)` says what the F features are, and `rule` names the one that usually judges them. Sequences
    start from the `view` of an image, which may mix each pixel's channels. Raise `version` when the results change:
    files of another are then refused.

    `statement` gives the same results, or within 1 if it leaves out the last rounding, from N×C×H×W tensors of grey
    levels. See `sipts.differentiable`. Without one, the red team has no gradient for members that use these features.
    """

    def register(function: Compute) -> Compute:
        layout = functools.cache(lambda channels: Layout(blocks(channels)))
        name = function.__name__
        FEATURE_SETS.add(name, FeatureSet(name, version, function, layout, rule, view, statement))
        return function

    return register
