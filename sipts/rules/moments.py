"""Exact first and second moments of integer features, by fold, and the linear discriminants that they yield."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts.images.split import FOLDS
from sipts.tuning import CLEAN_WEIGHT

Floats = NDArray[np.float64]
Distribution = tuple[Floats, Floats]
"""A mean and a covariance."""

ROWS = 8192


def pack(features: NDArray[np.int16], folds: NDArray[np.uint8]) -> NDArray[np.int64]:
    """For each fold, the upper triangle of XᵀX, where X is the features after a column of ones.

    BLAS works in floats, but these sums of integers stay far below 2⁵³, so they are exact in any order.
    """
    size = features.shape[1] + 1
    packed = np.zeros((FOLDS, size * (size + 1) // 2), np.int64)
    for fold in range(FOLDS):
        rows = features[folds == fold]
        for start in range(0, len(rows), ROWS):
            chunk = rows[start : start + ROWS]
            x = np.ones((len(chunk), size))
            x[:, 1:] = chunk
            packed[fold] += (x.T @ x).take(_triangle(size)[0]).astype(np.int64)
    return packed


def unpack(packed: NDArray[np.int64]) -> Floats:
    return packed.astype(np.float64).take(_triangle(math.isqrt(2 * packed.shape[-1]))[1], axis=-1)


@functools.cache
def _triangle(size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where a square's upper triangle lies in the flat square, and where the square lies in the triangle."""
    rows, columns = np.triu_indices(size)
    square = np.empty((size, size), np.intp)
    square[rows, columns] = square[columns, rows] = np.arange(len(rows))
    return rows * size + columns, square


def without_each_fold(moments: Floats) -> Floats:
    return moments.sum(0) - moments


def mean_and_covariance(*groups: Floats) -> Distribution:
    """Of an even mixture of the groups, whatever their sizes. Leading axes, such as folds, are kept."""
    mixed = functools.reduce(np.add, (s / (len(groups) * np.maximum(s[..., :1, :1], 1)) for s in groups))
    mean = mixed[..., 0, 1:]
    return mean, mixed[..., 1:, 1:] - mean[..., :, None] * mean[..., None, :]


def discriminant(clean: Distribution, attacked: Distribution, ridge: Floats) -> Floats:
    """Fisher's direction with shrinkage, after an offset: [1, x]·w is 0 at the clean mean and 1 at the attack's."""
    gap = attacked[0] - clean[0]
    pooled = CLEAN_WEIGHT * clean[1] + (1 - CLEAN_WEIGHT) * attacked[1] + np.diag(ridge)
    weights = np.linalg.solve(pooled, gap[..., None])[..., 0]
    weights /= np.maximum((weights * gap).sum(-1, keepdims=True), 1e-9)
    return np.concatenate([-(weights * clean[0]).sum(-1, keepdims=True), weights], -1)


class Separation(NamedTuple):
    """Where two classes' scores lie."""

    middle: float
    gap: float
    clean_spread: float
    attack_spread: float

    @property
    def variance(self) -> float:
        return CLEAN_WEIGHT * self.clean_spread**2 + (1 - CLEAN_WEIGHT) * self.attack_spread**2 + 1e-4


def separation(weights: Floats, harmless: list[Floats], attacked: Floats) -> Separation:
    """Out of fold, given each fold's weights and each group's moments by fold. The harmless groups count equally."""
    low, low_square = np.mean([_score_moments(weights, part) for part in harmless], axis=0)
    high, high_square = _score_moments(weights, attacked)
    spreads = math.sqrt(max(low_square - low**2, 0)), math.sqrt(max(high_square - high**2, 0))
    return Separation((low + high) / 2, high - low, *spreads)


def _score_moments(weights: Floats, moments: Floats) -> Floats:
    """The mean and the mean square of the scores that each fold's weights give to that fold's images."""
    projected = (moments @ weights[..., None])[..., 0]
    return np.array([projected[:, 0].sum(), (projected * weights).sum()]) / max(moments[:, 0, 0].sum(), 1)
