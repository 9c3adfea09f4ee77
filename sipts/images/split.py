"""Which images train, in which fold, and which are held out, decided by content alone."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sipts.images.dataset import Blobs, Dataset
from sipts.images.groups import find_groups
from sipts.tuning import TEST_ONE_IN

FOLDS = 5
TEST = 5
UNUSED = 6

Parts = NDArray[np.uint8]


def split(
    datasets: Sequence[Dataset], blobs: Blobs, seed: int = 0, earlier: Sequence[tuple[Sequence[Dataset], int]] = ()
) -> list[Parts]:
    """For each dataset, the part of each image in stored order: a fold, TEST or UNUSED.

    The first dataset is the clean one. Versions of one original share a part. `earlier` holds the datasets and seed
    of searches whose sequences are reused: what trained there, and its twins, are kept out of TEST here.
    """
    everything = [*datasets, *(dataset for old, _ in earlier for dataset in old)]
    clean = [position == 0 for job in (datasets, *(old for old, _ in earlier)) for position in range(len(job))]
    groups = find_groups(everything, clean, blobs)

    draws = _draws(groups.digests, seed)
    folds = (draws % FOLDS).astype(np.uint8)
    held_out = draws // FOLDS % TEST_ONE_IN == 0
    old_parts = [parts for old, old_seed in earlier for parts in split(old, blobs, old_seed)]
    for images, parts in zip(groups.images[len(datasets) :], old_parts, strict=True):
        held_out[groups.anchors[images[parts < FOLDS]]] = False
    part_of = np.where(held_out, np.uint8(TEST), folds)[groups.anchors]

    result = []
    for position, images in enumerate(groups.images[: len(datasets)]):
        used = np.zeros(len(images), bool)
        used[np.unique(images, return_index=True)[1]] = True
        if position > 0:  # An attack that changed nothing left a clean image.
            used &= ~groups.clean[images]
        result.append(np.where(used, part_of[images], np.uint8(UNUSED)))
    return result


def _draws(digests: NDArray[np.bytes_], seed: int) -> NDArray[np.uint64]:
    """A random number for each digest, by SplitMix64's finaliser, which no NumPy version can change."""
    key = np.frombuffer(hashlib.sha256(b"split %d" % seed).digest(), "<u8")[0]
    x = digests.view("<u8").reshape(len(digests), -1)[:, 0] ^ key
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> 31
