"""A pipeline's resize and crop as two matrices, through which gradients pass.

They leave out only the rounding to 8 bits and the clipping between the two passes. Attacks steer by them, and
`images.preparing` has the last word.
"""

from dataclasses import dataclass
from threading import Lock

import cv2
import numpy as np
import torch
from cachetools import LRUCache, cached
from PIL import Image
from torch import Tensor

from sipts.attacks.classifier import Floats
from sipts.images.preparing import OPENCV
from sipts.pipeline import Interpolation, Pipeline, Size

IMPULSES_AT_ONCE = 256


@dataclass(frozen=True)
class Resampling:
    """A linear map from …×H×W to …×h×w, by an h×H and a w×W matrix. With none, it changes nothing."""

    matrices: tuple[Tensor, Tensor] | None = None

    def __call__(self, images: Tensor) -> Tensor:
        if self.matrices is None:
            return images
        rows, columns = self.matrices
        # The larger image meets the columns, which is one product with no copy.
        return rows @ (images @ columns.T) if len(rows) < rows.shape[1] else (rows @ images) @ columns.T

    def transposed(self) -> "Resampling":
        """The map that takes a gradient back."""
        return Resampling(self.matrices and (self.matrices[0].T, self.matrices[1].T))

    def inverted(self) -> "Resampling":
        """The map from a change in the output to the smallest change in the input that causes it."""
        return Resampling(self.matrices and (_right_inverse(self.matrices[0]), _right_inverse(self.matrices[1])))

    def after(self, first: "Resampling") -> "Resampling":
        if self.matrices is None or first.matrices is None:
            return first if self.matrices is None else self
        return Resampling((self.matrices[0] @ first.matrices[0], self.matrices[1] @ first.matrices[1]))

    def to(self, device: torch.device) -> "Resampling":
        return Resampling(self.matrices and (self.matrices[0].to(device), self.matrices[1].to(device)))


def to_prepared(pipeline: Pipeline, size: Size) -> Resampling:
    """From an original of this size to what the classifier sees."""
    if leaves_alone(pipeline, size):
        return Resampling()
    rows, columns = (_weights(*axis, pipeline.interpolation) for axis in _axes(pipeline, size))
    return Resampling((rows, columns))


def to_original(pipeline: Pipeline, size: Size) -> Resampling:
    """Stretches a picture of the prepared size over the part of the original that is seen. No value grows."""
    if leaves_alone(pipeline, size):
        return Resampling()
    rows, columns = (_overlaps(*axis) for axis in _axes(pipeline, size))
    return Resampling((rows, columns))


def covered_by(pipeline: Pipeline, size: Size, place: tuple[int, int]) -> tuple[slice, ...]:
    """The rows and columns of an original that lie under one prepared pixel. Under the padding there are none."""
    return tuple(
        slice(max((start + at) * length // resized, 0), max(-(-(start + at + 1) * length // resized), 0))
        for at, (length, resized, start, _) in zip(place, _axes(pipeline, size), strict=True)
    )


def leaves_alone(pipeline: Pipeline, size: Size) -> bool:
    return size == pipeline.resized(*size) == pipeline.prepared(*size)


def approximately_prepared(pipeline: Pipeline, image: Floats) -> Floats:
    """What the classifier would see of a C×H×W image if nothing were rounded."""
    if leaves_alone(pipeline, image.shape[1:]):
        return image
    return to_prepared(pipeline, image.shape[1:])(torch.from_numpy(image)).clamp(0, 1).numpy()


def _axes(pipeline: Pipeline, size: Size) -> list[tuple[int, int, int, int]]:
    """For the rows and for the columns: their number, their number once resized, and the crop's start and length."""
    resized = pipeline.resized(*size)
    return list(zip(size, resized, pipeline.corner(*resized), pipeline.cropped(*resized), strict=True))


@cached(LRUCache(1 << 26, getsizeof=lambda weights: weights.nbytes), lock=Lock())
def _weights(length: int, resized: int, start: int, kept: int, interpolation: Interpolation) -> Tensor:
    """Measured, by having Pillow or OpenCV resize rows that each hold a single 1."""
    weights = np.zeros((kept, length), np.float32)
    first, last = max(start, 0), min(start + kept, resized)
    for offset in range(0, length, IMPULSES_AT_ONCE):
        impulses = np.eye(min(IMPULSES_AT_ONCE, length - offset), length, offset, np.float32)
        size = resized, len(impulses)
        if interpolation in OPENCV:
            spread = cv2.resize(impulses, size, interpolation=OPENCV[interpolation])
        else:
            spread = np.asarray(Image.fromarray(impulses).resize(size, Image.Resampling[interpolation.upper()]))
        weights[first - start : last - start, offset : offset + len(impulses)] = spread[:, first:last].T
    return torch.from_numpy(weights)


def _overlaps(length: int, resized: int, start: int, kept: int) -> Tensor:
    """The share of each original pixel that each prepared one covers."""
    edges = (start + torch.arange(kept + 1, dtype=torch.float64)) * length / resized
    return (edges - torch.arange(length)[:, None]).clamp(0, 1).diff(dim=1).float()


def _right_inverse(matrix: Tensor) -> Tensor:
    # The ridge leaves out what no small change can cause, such as anything in the padding.
    gram = matrix @ matrix.T
    return torch.linalg.solve(gram + 1e-4 * gram.diagonal().max() * torch.eye(len(gram)), matrix).T
