"""Perturbations that need no classifier. They fool none, but teach a rule what unknown attacks may look like."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sipts import tuning
from sipts.copies.processing import between
from sipts.images.batch import Pixels
from sipts.images.processing import to_levels


def waves(image: Pixels, rng: Generator) -> Pixels:
    """Bounded noise in one band of frequencies, as transfer attacks and universal perturbations are.

    Now and then it is loud static, since a rule that has met only faint noise may take that for dithering.
    """
    if rng.random() < tuning.STATIC_SHARE:
        return to_levels(image + (rng.integers(256, size=image.shape) - image) * between(0.25, 1, rng))
    pattern = np.clip(_band_of_noise(image.shape, 0.5, 3, rng) * rng.uniform(0.7, 4), -1, 1)
    return to_levels(image + pattern * between(4, 16, rng))


def specks(image: Pixels, rng: Generator) -> Pixels:
    """A few values pushed to black or white, as attacks on single pixels are."""
    height, width, channels = image.shape
    count = round(between(2, 8 + height * width / 200, rng))
    rows, columns = rng.integers(height, size=count), rng.integers(width, size=count)
    changed = image.copy()
    if rng.random() < 0.5:
        changed[rows, columns] = 255 * rng.integers(2, size=(count, channels))
    else:
        changed[rows, columns, rng.integers(channels, size=count)] = 255 * (rng.random(count) < 0.7)
    return changed


def sticker(image: Pixels, rng: Generator) -> Pixels:
    """A square or a disc of loud noise at several scales, as adversarial patches are."""
    height, width, channels = image.shape
    side = math.ceil(min(height, width) * rng.uniform(0.28, 0.7))
    shape = side, side, channels
    noise = sum(_band_of_noise(shape, a, b, rng) * rng.uniform(0.2, 1) for a, b in ((0.4, 1), (1, 2.5), (2, 6)))
    patch = to_levels(rng.normal(128, 25, channels) + noise / (np.std(noise) + 1e-6) * rng.uniform(40, 160))
    inside = np.hypot(*np.indices((side, side)) - (side - 1) / 2) <= side * (0.5 if rng.random() < 0.4 else 1)
    top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
    changed = image.copy()
    changed[top : top + side, left : left + side][inside] = patch[inside]
    return changed


class Perturbation(NamedTuple):
    add_to: Callable[[Pixels, Generator], Pixels]
    local: bool
    """Whether it lies in a few regions."""


SYNTHETIC = {
    "waves": Perturbation(waves, local=False),
    "specks": Perturbation(specks, local=True),
    "sticker": Perturbation(sticker, local=True),
}


def _band_of_noise(shape: tuple[int, ...], finest: float, coarsest: float, rng: Generator) -> np.ndarray:
    """Of unit variance, with channels that agree more or less."""
    sigma = between(finest, coarsest, rng)
    noise = rng.standard_normal(shape, np.float32) + rng.uniform(0, 1.2) * rng.standard_normal(
        (*shape[:2], 1), np.float32
    )
    band = cv2.GaussianBlur(noise, (0, 0), sigma)
    for _ in range(rng.integers(3)):
        band = band - cv2.GaussianBlur(band, (0, 0), 1.5 * sigma)
    return band.reshape(shape) / (band.std() + 1e-6)
