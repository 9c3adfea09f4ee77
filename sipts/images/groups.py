"""Grouping the images of several datasets by the original that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Pixels
from sipts.images.dataset import Blobs, Dataset, column
from sipts.images.shards import THUMBNAIL_SIDE, load_records
from sipts.images.twins import Indices, likely_twins

MAX_GROUP = 64
"""Likeness alone never grows a group past this."""


@dataclass(frozen=True)
class Groups:
    """The distinct images of some datasets, and the originals that they name, numbered in order of digest."""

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

    forest = _Forest(is_clean, images)
    for image, original in sorted(zip(stored[linked].tolist(), originals.tolist(), strict=True)):
        forest.join(image, original, limit=len(digests))

    visible = np.unique(stored)  # An original that is only named has no thumbnail.
    links = likely_twins(_thumbnails(datasets, images, visible, blobs))
    pairs = visible[links.pairs]
    useful = ~is_clean[pairs].all(axis=1)
    for first, second, strong in zip(*pairs[useful].T.tolist(), links.strong[useful].tolist(), strict=True):
        # An attack usually makes one image of an original. Holding weak links to that keeps look-alikes from chaining.
        if strong or not forest.share_a_dataset(first, second):
            forest.join(first, second, limit=MAX_GROUP)
    return Groups(digests, is_clean, np.array([forest.anchor(image) for image in range(len(digests))]), images)


def _thumbnails(datasets: Sequence[Dataset], images: Sequence[Indices], visible: Indices, blobs: Blobs) -> Pixels:
    thumbnails = np.empty((len(visible), THUMBNAIL_SIDE**2), np.uint8)
    for dataset, numbers in zip(datasets, images, strict=True):
        rows = np.searchsorted(visible, numbers)
        for shard in dataset.shards:
            thumbnails[rows[: shard.count]] = load_records(blobs, shard)["thumbnail"]
            rows = rows[shard.count :]
    return thumbnails


class _Forest:
    """Union-find whose roots are the groups' anchors."""

    def __init__(self, clean: NDArray[np.bool_], datasets: Sequence[Indices]) -> None:
        self._clean = clean.tolist()
        self._parent = list(range(len(clean)))
        self._size = [1] * len(clean)
        self._dataset_bits = [0] * len(clean)
        for position, images in enumerate(datasets):
            for image in images.tolist():
                self._dataset_bits[image] |= 1 << position

    def anchor(self, image: int) -> int:
        while self._parent[image] != image:
            self._parent[image] = self._parent[self._parent[image]]
            image = self._parent[image]
        return image

    def share_a_dataset(self, first: int, second: int) -> bool:
        return bool(self._dataset_bits[self.anchor(first)] & self._dataset_bits[self.anchor(second)])

    def join(self, first: int, second: int, limit: int) -> None:
        """Two clean images are never joined, so that each keeps its part whatever attacks come with it."""
        a, b = sorted((self.anchor(first), self.anchor(second)))
        if a == b or (self._clean[a] and self._clean[b]) or self._size[a] + self._size[b] > limit:
            return
        if self._clean[b]:
            a, b = b, a
        self._parent[b] = a
        self._size[a] += self._size[b]
        self._dataset_bits[a] |= self._dataset_bits[b]
