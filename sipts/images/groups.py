"""Grouping the images of several datasets by the original that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Pixels
from sipts.images.dataset import Blobs, Dataset, column
from sipts.images.shards import THUMBNAIL_SIDE, load_records
from sipts.images.twins import likely_twins

Indices = NDArray[np.intp]

MAX_GROUP = 64
"""Likeness alone never grows a group past this, so that look-alikes cannot chain."""


@dataclass(frozen=True)
class Groups:
    """The distinct images of some datasets, and of the originals that they name, numbered in order of digest."""

    digests: NDArray[np.bytes_]
    clean: NDArray[np.bool_]
    anchors: Indices
    """For each distinct image, the one that stands for its group: the clean one, or else the first."""
    images: list[Indices]
    """For each dataset, the number of each of its images."""


def find_groups(datasets: Sequence[Dataset], clean: Sequence[bool], blobs: Blobs) -> Groups:
    """Group by equal pixels, then by declared originals, then by likeness. `clean` says which datasets are."""
    records = np.concatenate([column(blobs, dataset, "digest", "original") for dataset in datasets])
    linked = records["original"] != b""
    digests, numbers = np.unique(np.append(records["digest"], records["original"][linked]), return_inverse=True)
    stored, originals = np.split(numbers, [len(records)])
    counts = [dataset.count for dataset in datasets]
    images = np.split(stored, np.cumsum(counts)[:-1])

    is_clean = np.zeros(len(digests), bool)
    is_clean[stored[np.repeat(clean, counts)]] = is_clean[originals] = True
    declared = np.unique(np.column_stack([stored[linked], originals]), axis=0)
    visible = np.unique(stored)
    alike = visible[likely_twins(_thumbnails(datasets, images, visible, blobs))]
    return Groups(digests, is_clean, _anchors(is_clean, declared, alike), images)


def _thumbnails(datasets: Sequence[Dataset], images: Sequence[Indices], visible: Indices, blobs: Blobs) -> Pixels:
    thumbnails = np.empty((len(visible), THUMBNAIL_SIDE**2), np.uint8)
    for dataset, numbers in zip(datasets, images, strict=True):
        rows = np.searchsorted(visible, numbers)
        for shard in dataset.shards:
            thumbnails[rows[: shard.count]] = load_records(blobs, shard)["thumbnail"]
            rows = rows[shard.count :]
    return thumbnails


def _anchors(clean: NDArray[np.bool_], declared: Indices, alike: Indices) -> Indices:
    """Join pairs in order, but never two clean images, so that each keeps its part whatever attacks come with it."""
    parent = list(range(len(clean)))
    size = [1] * len(clean)
    is_clean = clean.tolist()

    def anchor(image: int) -> int:
        while parent[image] != image:
            parent[image] = image = parent[parent[image]]
        return image

    for pairs, limit in (declared, len(clean)), (alike[~clean[alike].all(axis=1)], MAX_GROUP):
        for first, second in zip(*pairs.T.tolist(), strict=True):
            a, b = anchor(first), anchor(second)
            if a == b or (is_clean[a] and is_clean[b]) or size[a] + size[b] > limit:
                continue
            if is_clean[b] or (b < a and not is_clean[a]):
                a, b = b, a
            parent[b] = a
            size[a] += size[b]
    return np.array([anchor(image) for image in range(len(clean))])
