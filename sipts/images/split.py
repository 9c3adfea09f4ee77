"""Which images train, in which fold, and which are held out, decided by content alone."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sipts.errors import SiptsError
from sipts.images.chunks import Blobs
from sipts.images.dataset import Dataset, patterns_of
from sipts.images.groups import find_groups
from sipts.tuning import TEST_ONE_IN

FOLDS = 5
TEST = 5
UNUSED = 6
DEFAULT_SEED = 0

Parts = NDArray[np.uint8]


def split(
    datasets: Sequence[Dataset],
    blobs: Blobs,
    seed: int = DEFAULT_SEED,
    earlier: Sequence[tuple[Sequence[Dataset], int]] = (),
) -> list[Parts]:
    """For each dataset, the part of each image in stored order: a fold, TEST or UNUSED.

    The first dataset is the clean one. Versions of one original share a part, and no universal perturbation or patch
    both trains and is tested. `earlier` holds the datasets and seed of searches whose sequences are reused: what
    trained there, its twins and its patterns are kept out of TEST here.
    """
    everything = [*datasets, *(dataset for old, _ in earlier for dataset in old)]
    clean = [position == 0 for job in (datasets, *(old for old, _ in earlier)) for position in range(len(job))]
    groups = find_groups(everything, clean, blobs)

    folds, held_out = folds_and_held_out(groups.digests, seed)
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
    if any(dataset.patterns for dataset in datasets):
        patterns = [patterns_of(blobs, dataset) for dataset in everything]
        trained = [own[parts < FOLDS] for own, parts in zip(patterns[len(datasets) :], old_parts, strict=True)]
        _keep_patterns_to_one_side(result, patterns[: len(datasets)], trained)
    return result


def folds_and_held_out(digests: NDArray[np.bytes_], seed: int = DEFAULT_SEED) -> tuple[Parts, NDArray[np.bool_]]:
    """For each clean image's digest: its fold, and whether it is tested instead."""
    draws = _draws(digests, seed)
    return (draws % FOLDS).astype(np.uint8), draws // FOLDS % TEST_ONE_IN == 0


def _keep_patterns_to_one_side(
    parts: Sequence[Parts], patterns: Sequence[NDArray[np.bytes_]], trained_earlier: Sequence[NDArray[np.bytes_]]
) -> None:
    """Give each pattern a side, and mark UNUSED, in place, those of its images whose originals lie on the other."""
    leaning = np.concatenate(list(map(_leaning_to_test, parts, patterns)))
    tested = np.setdiff1d(leaning, np.concatenate([leaning[:0], *trained_earlier]))
    for own_parts, own in zip(parts, patterns, strict=True):
        had_test = TEST in own_parts
        own_parts[(own != b"") & (np.isin(own, tested) != (own_parts == TEST))] = UNUSED
        if had_test and TEST not in own_parts:
            raise SiptsError(
                "Every universal perturbation or patch of one attack would train, which leaves none to test. "
                "Make that attack again with more patterns and images."
            )


def _leaning_to_test(parts: Parts, patterns: NDArray[np.bytes_]) -> NDArray[np.bytes_]:
    """The patterns of a dataset that have a larger share of their images in TEST than all of them have."""
    used = (patterns != b"") & (parts != UNUSED)
    digests, numbers, counts = np.unique(patterns[used], return_inverse=True, return_counts=True)
    in_test = np.bincount(numbers[parts[used] == TEST], minlength=len(digests))
    return digests[in_test * counts.sum() > in_test.sum() * counts]


def _draws(digests: NDArray[np.bytes_], seed: int) -> NDArray[np.uint64]:
    """A random number for each digest, by SplitMix64's finaliser, which no NumPy version can change."""
    key = np.frombuffer(hashlib.sha256(b"split %d" % seed).digest(), "<u8")[0]
    x = digests.view("<u8").reshape(len(digests), -1)[:, 0] ^ key
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> 31
