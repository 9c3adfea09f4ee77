"""The sizes and channels that a SIPTS will accept. A stray image must not widen them, so it is left out."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.detector.accepted_images import ANY_LENGTH, AcceptedImages
from sipts.images.chunks import Blobs
from sipts.images.dataset import Dataset, column
from sipts.pipeline import Pipeline


def accepted_and_strays(
    datasets: Sequence[Dataset], pipeline: Pipeline | None, blobs: Blobs
) -> tuple[AcceptedImages, list[NDArray[np.bool_]]]:
    """What all but a few images of each dataset are like, and which images lie beyond that."""
    shapes = [_shapes(dataset, pipeline, blobs) for dataset in datasets]
    usual = np.concatenate([_without_the_extremes(rows) for rows in shapes])
    (least_short, least_long, _), (most_short, most_long, channels) = usual.min(0).tolist(), usual.max(0).tolist()
    if pipeline and isinstance(pipeline.resize, int) and not pipeline.crop:  # A photo of any shape gets a verdict.
        least_long, most_long = least_short, ANY_LENGTH
    sides = {"short_side": (least_short, most_short), "long_side": (least_long, most_long)}
    accepted = AcceptedImages(channels=channels, size_slack=tuning.SIZE_SLACK, **sides)
    strays = []
    for rows in shapes:
        distinct, which = np.unique(rows, axis=0, return_inverse=True)
        beyond = [depth > channels or bool(accepted.size_problem(*size)) for *size, depth in distinct.tolist()]
        strays.append(np.array(beyond)[which.ravel()])
    return accepted, strays


def _shapes(dataset: Dataset, pipeline: Pipeline | None, blobs: Blobs) -> NDArray[np.int64]:
    """Each image's short side, long side and channels, as the classifier sees it."""
    records = column(blobs, dataset, "height", "width", "channels")
    sizes = np.column_stack([records["height"], records["width"]]).astype(np.int64)
    if pipeline and not dataset.prepared:
        distinct, which = np.unique(sizes, axis=0, return_inverse=True)
        sizes = np.array([pipeline.prepared(*size) for size in distinct.tolist()])[which.ravel()]
    return np.column_stack([np.sort(sizes), records["channels"]])


def _without_the_extremes(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    few = min(max(tuning.FEW_STRAYS, math.floor(tuning.SHARE_OF_STRAYS * len(rows))), (len(rows) - 1) // 2)
    return np.sort(rows, axis=0)[[few, -1 - few]]
