"""Grouping the images of several datasets by the original that they came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Pixels
from sipts.images.chunks import THUMBNAIL_SIDE, Blobs, load_records
from sipts.images.dataset import Dataset, column
from sipts.images.twins import Indices, likely_twins
from sipts.tuning import LARGEST_GROUP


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

    grouping = _Grouping(is_clean, images)
    for image, original in sorted(zip(stored[linked].tolist(), originals.tolist(), strict=True)):
        grouping.join(image, original, limit=len(digests))

    visible = np.unique(stored)  # An original that is only named has no thumbnail.
    links = likely_twins(_thumbnails(datasets, images, visible, blobs))
    pairs = visible[links.pairs]
    useful = ~is_clean[pairs].all(axis=1)
    for first, second, strong in zip(*pairs[useful].T.tolist(), links.strong[useful].tolist(), strict=True):
        # An attack usually makes one image of an original. Holding weak links to that keeps look-alikes from chaining.
        if strong or not grouping.share_a_dataset(first, second):
            grouping.join(first, second, limit=LARGEST_GROUP)
    return Groups(digests, is_clean, grouping.anchors(), images)


def _thumbnails(datasets: Sequence[Dataset], images: Sequence[Indices], visible: Indices, blobs: Blobs) -> Pixels:
    thumbnails = np.empty((len(visible), THUMBNAIL_SIDE**2), np.uint8)
    for dataset, numbers in zip(datasets, images, strict=True):
        rows = np.searchsorted(visible, numbers)
        for chunk in dataset.chunks:
            thumbnails[rows[: chunk.count]] = load_records(blobs, chunk)["thumbnail"]
            rows = rows[chunk.count :]
    return thumbnails


@dataclass(frozen=True)
class _Group:
    anchor: int
    clean: bool
    datasets: int
    """A bit for each dataset that it draws on."""


class _Grouping:
    """Groups that grow by joining. Only the images that are ever compared take up room."""

    def __init__(self, clean: NDArray[np.bool_], datasets: Sequence[Indices]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and only a split needs it.

        self._clean, self._joined = clean, DisjointSet()
        self._by_root: dict[int, _Group] = {}
        self._dataset_bits = np.zeros(len(clean), object)
        for position, images in enumerate(datasets):
            self._dataset_bits[images] |= 1 << position

    def anchors(self) -> Indices:
        anchors = np.arange(len(self._clean))
        anchors[list(self._joined)] = [self._group_of(image).anchor for image in self._joined]
        return anchors

    def share_a_dataset(self, first: int, second: int) -> bool:
        return bool(self._group_of(first).datasets & self._group_of(second).datasets)

    def join(self, first: int, second: int, limit: int) -> None:
        """Two clean images are never joined, so that each keeps its part whatever attacks come with it."""
        a, b = sorted(map(self._group_of, (first, second)), key=lambda group: (not group.clean, group.anchor))
        size = self._joined.subset_size(first) + self._joined.subset_size(second)
        if not b.clean and size <= limit and self._joined.merge(first, second):
            self._by_root[self._joined[first]] = _Group(a.anchor, a.clean, a.datasets | b.datasets)

    def _group_of(self, image: int) -> _Group:
        if image not in self._joined:
            self._joined.add(image)
            self._by_root[image] = _Group(image, bool(self._clean[image]), self._dataset_bits[image])
        return self._by_root[self._joined[image]]
