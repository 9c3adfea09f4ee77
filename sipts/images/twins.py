"""Finding twins: images that are versions of one original.

An attack moves every value a little or a few values a lot, so twins are close by the largest difference between
their thumbnails or by the sum of the differences. No fixed distance tells them from look-alikes, so each distance is
divided by what is usual in the two images' neighbourhoods. Neighbours come from a forest of random projection trees,
which takes O(N log N) time.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Pixels
from sipts.images.chunks import THUMBNAIL_SIDE
from sipts.kernels import kernel
from sipts.tuning import LIKELY_TWINS, SURE_TWINS

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

MIN_TREES, MAX_TREES = 12, 40
EFFORT = 1_000_000
"""Trees × images. More trees miss fewer twins, and a small set can afford them."""
LEAF_SIZE = 64
NEIGHBOURS = 4

_NORMS = 2
_VALUES = THUMBNAIL_SIDE**2
_HEIGHT_BITS = 16


@dataclass(frozen=True)
class Links:
    """Pairs of images that may be twins, the surest first."""

    pairs: Indices
    strong: NDArray[np.bool_]
    """Whether each pair is beyond doubt, or is the best that one of its images has."""


def likely_twins(thumbnails: Pixels) -> Links:
    neighbours, ratios = _nearest(thumbnails)
    likely = ratios < LIKELY_TWINS
    surest = np.argsort(ratios[likely], kind="stable")
    pairs = np.sort(np.column_stack([np.nonzero(likely)[0], neighbours[likely]]), axis=1)[surest]
    once = np.sort(np.unique(pairs @ [len(thumbnails), 1], return_index=True)[1])
    pairs, strong = pairs[once], ratios[likely][surest][once] < SURE_TWINS
    strong[np.unique(pairs, return_index=True)[1] // 2] = True
    return Links(pairs, strong)


def _nearest(thumbnails: Pixels) -> tuple[NDArray[np.int32], NDArray[np.floating]]:
    """Each image's neighbours by each norm, and their distances as a share of the usual one."""
    count = len(thumbnails)
    neighbours = np.full((count, _NORMS, NEIGHBOURS), -1, np.int32)
    distances = np.full(neighbours.shape, np.inf, np.float32)
    usual = np.zeros((count, _NORMS), np.float32)
    gains = _gains(thumbnails)
    trees = min(max(EFFORT // count, MIN_TREES), MAX_TREES) if count > LEAF_SIZE else 1
    for tree in range(trees):
        order, bounds = _leaves(thumbnails, gains, tree)
        _compare_in_leaves(thumbnails, order, bounds, neighbours, distances, usual)
    usual = np.maximum(usual / trees, 1)
    return neighbours, distances / np.minimum(usual[..., None], usual[neighbours, np.arange(_NORMS)[:, None]])


def _leaves(thumbnails: Pixels, gains: Floats, seed: int) -> tuple[Indices, Indices]:
    """One tree: an order of the images that puts each leaf's together, and the bounds between the leaves."""
    order = np.arange(len(thumbnails))
    bounds = np.array([0, len(order)])
    random = np.random.PCG64(seed)  # Unlike a Generator's methods, its raw stream is the same in every version.
    while (sizes := np.diff(bounds)).max() > LEAF_SIZE:
        pivots = order[bounds[:-1] + (random.random_raw((2, len(sizes))) >> 1).astype(np.intp) % sizes]
        nodes = np.empty_like(order)
        nodes[order] = np.repeat(np.arange(len(sizes)), sizes)
        heights = _project(thumbnails, gains, _directions(thumbnails, gains, pivots), nodes)
        # Node, height and image in one key: a plain sort is then fast, and has no ties to break.
        bits = len(order).bit_length()
        steps = (heights - heights.min()) / (np.ptp(heights) + 1) * (1 << _HEIGHT_BITS)
        keys = (nodes << _HEIGHT_BITS | steps.astype(np.intp)) << bits | np.arange(len(order))
        order = np.sort(keys) & (1 << bits) - 1
        bounds = np.union1d(bounds, bounds[:-1] + sizes // 2)
    return order, bounds


def _gains(thumbnails: Pixels) -> Floats:
    """What brings each thumbnail to unit contrast. A strong attack, clipped at black and white, lowers contrast."""
    blocks = np.array_split(thumbnails, len(thumbnails) // 1024 + 1)
    return 1 / (np.concatenate([block.std(axis=1) for block in blocks]) + 1)


def _directions(thumbnails: Pixels, gains: Floats, pivots: Indices) -> NDArray[np.int16]:
    """From each node's one pivot to its other, blind to brightness. Integers sum alike on every CPU."""
    first, second = thumbnails[pivots] * gains[pivots, None]
    difference = first - second
    return np.rint((difference - difference.mean(axis=1, keepdims=True)) * 64).astype(np.int16)


@kernel
def _project(thumbnails: Pixels, gains: Floats, directions: NDArray[np.int16], nodes: Indices) -> Floats:
    """Each image's height along its node's direction. Images are visited as stored, which streams from memory."""
    heights = np.empty(len(thumbnails))
    for image in range(len(thumbnails)):
        values, direction = thumbnails[image], directions[nodes[image]]
        total = np.int32(0)
        for k in range(len(values)):
            total = np.int32(total + np.int32(values[k]) * np.int32(direction[k]))
        heights[image] = total * gains[image]
    return heights


@kernel
def _compare_in_leaves(
    thumbnails: Pixels,
    order: Indices,
    bounds: Indices,
    neighbours: NDArray[np.int32],
    distances: NDArray[np.float32],
    usual: NDArray[np.float32],
) -> None:
    """Update each image's nearest neighbours by each norm, and add its typical distance in its leaf to `usual`."""
    for leaf in range(len(bounds) - 1):
        images = order[bounds[leaf] : bounds[leaf + 1]]
        table = _distance_table(thumbnails, images)
        for i, image in enumerate(images):
            for norm in range(_NORMS):
                row, nearest, kept = table[norm, i], neighbours[image, norm], distances[image, norm]
                usual[image, norm] += _lower_quartile(row)
                for j in range(len(images)):
                    if row[j] < kept[-1] and j != i:
                        _insert(nearest, kept, images[j], row[j])


@kernel
def _distance_table(thumbnails: Pixels, images: Indices) -> NDArray[np.int32]:
    """The sum and the largest of the absolute differences, for each pair. The narrow casts let both vectorise."""
    table = np.zeros((_NORMS, len(images), len(images)), np.int32)
    for i in range(len(images)):
        for j in range(i):
            total, largest = np.int32(0), np.uint8(0)
            for k in range(_VALUES):
                a, b = thumbnails[images[i], k], thumbnails[images[j], k]
                difference = np.uint8(max(a, b) - min(a, b))
                total = np.int32(total + difference)
                largest = max(largest, difference)
            table[0, i, j] = table[0, j, i] = total
            table[1, i, j] = table[1, j, i] = largest
    return table


@kernel
def _insert(nearest: NDArray[np.int32], distances: NDArray[np.float32], image: int, distance: int) -> None:
    """Put an image in its place in a sorted list, unless an earlier tree did."""
    for known in nearest:
        if known == image:
            return
    place = len(nearest) - 1
    while place > 0 and distances[place - 1] > distance:
        nearest[place], distances[place] = nearest[place - 1], distances[place - 1]
        place -= 1
    nearest[place], distances[place] = image, distance


@kernel
def _lower_quartile(values: NDArray[np.int32]) -> int:
    """By bisection, which has no branch to mispredict and so beats sorting a short row."""
    low, high = 0, int(values.max())
    while high - low > high >> 5:
        middle = (low + high) // 2
        below = 0
        for k in range(len(values)):
            below += values[k] <= np.int32(middle)
        low, high = (low, middle) if below > len(values) // 4 + 1 else (middle + 1, high)
    return high
