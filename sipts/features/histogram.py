"""The paper's features: a histogram of the grey difference image. Its fitness also counts local binary patterns."""

import numpy as np

from sipts.differentiable import SoftTable, Tensor
from sipts.features.feature_set import Block, feature_set
from sipts.filters.colour import luminance
from sipts.kernels import Flat, Planes, kernel, window

UNIT = 2**20
"""What an image's bins add up to."""

TABLES = 4
"""Neighbouring pixels often share a bin. Counting them in separate tables keeps each from waiting for the last."""

IN_BIN = SoftTable(lambda difference: np.minimum(abs(difference), 255) == np.arange(256), reach=255)


def blocks(channels: int) -> list[Block]:
    return [Block("bins", 256, 1e-6 * UNIT**2)]


def statement(images: Tensor, filtered: Tensor) -> Tensor:
    differences = (images - filtered).flatten(1)
    return IN_BIN.total(differences) * UNIT / differences.shape[1]


@feature_set(version=1, blocks=blocks, statement=statement, rule="histogram", view=luminance)
def histogram(images: Planes, filtered: Planes) -> Flat:
    return (each_image(images, filtered) * UNIT // images[0].size).astype(np.int32)


@kernel
def each_image(images: Planes, filtered: Planes) -> Flat:
    """N×256 counts of the difference image's values."""
    before, after = images.reshape(len(images), -1), filtered.reshape(len(images), -1)
    difference = np.empty(before.shape[1], np.uint8)
    counts = np.zeros((len(images), 256), np.int64)
    tables = np.empty((TABLES, 256), np.uint32)
    for n in range(len(images)):
        tables[:] = 0
        _subtract(before[n], after[n], difference)
        count_values(difference, tables)
        for table in tables:
            counts[n] += table
    return counts


@kernel
def whole_block(images: Planes, filtered: Planes) -> Flat:
    """2×256 counts over a block of grey images: of the differences, and of their patterns away from the border."""
    height, width = images.shape[2:]
    before, after = images.reshape(len(images), -1), filtered.reshape(len(images), -1)
    inner = max(height - 2, 0) * width if width > 2 else 0
    difference = np.zeros(height * width + 2 * width + 130, np.uint8)
    patterns = np.empty(-(-inner // 128) * 128, np.uint8)
    tables = np.zeros((2, TABLES, 256), np.uint32)
    for n in range(len(images)):
        _subtract(before[n], after[n], difference)
        count_values(difference[: height * width], tables[0])
        _patterns(difference, width, patterns)
        for end in range(width, inner + 1, width):
            patterns[end - 2] = patterns[end - 1] = 0
        count_values(patterns[:inner], tables[1])
    counts = tables.sum(axis=1).astype(np.int64)
    counts[1, 0] -= len(images) * 2 * (inner // width)  # Two patterns a row straddle its end, and were counted as 0.
    return counts


@kernel
def _subtract(a: Flat, b: Flat, out: Flat) -> None:
    for i in range(len(a)):
        out[i] = max(a[i], b[i]) - min(a[i], b[i])


@kernel
def _patterns(frame: Flat, stride: int, out: Flat) -> None:
    """A bit for each neighbour, clockwise from the top left, that is at least the centre."""
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        upper = (nw[i] >= c[i]) + 2 * (n[i] >= c[i]) + 4 * (ne[i] >= c[i]) + 8 * (e[i] >= c[i])
        lower = 16 * (se[i] >= c[i]) + 32 * (s[i] >= c[i]) + 64 * (sw[i] >= c[i]) + 128 * (w[i] >= c[i])
        out[i] = upper + lower


@kernel
def count_values(values: Flat, tables: Flat) -> None:
    whole = len(values) // TABLES
    for i in range(whole):
        for table in range(TABLES):
            tables[table, values[TABLES * i + table]] += 1
    for value in values[TABLES * whole :]:
        tables[0, value] += 1
