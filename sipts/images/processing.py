"""Harmless changes that ordinary software makes to images. A tolerant SIPTS is fitted to let them pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from sipts.images.batch import Pixels, digests
from sipts.registry import Registry

Change = Callable[[Pixels, Random], Pixels]


@dataclass(frozen=True)
class Processing:
    change: Change
    rarity_as_disguise: float | None


PROCESSING: Registry[Processing] = Registry("kind of processing", "sipts.processing")


def processing(name: str, rarity_as_disguise: float | None = None) -> Callable[[Change], Change]:
    """Register `function(image, rng)`, which changes an H×W×C image at a strength that it draws.

    If it can hide an attack, say how much less likely, in log odds, an attacked image is to have been through it.
    """

    def register(change: Change) -> Change:
        PROCESSING.add(name, Processing(change, rarity_as_disguise))
        return change

    return register


def resave(image: Pixels, quality: int, subsample: bool = True) -> Pixels:
    """Save an H×W×C image as a JPEG and read it back."""
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if subsample else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    _, saved = cv2.imencode(".jpg", image[..., ::-1], options)
    return np.asarray(cv2.imdecode(saved, cv2.IMREAD_UNCHANGED), np.uint8).reshape(image.shape)[..., ::-1]


def rescale(image: Pixels, scale: float, interpolation: int = cv2.INTER_LINEAR) -> Pixels:
    """Resize by `scale`, and back to the size that the classifier takes."""
    height, width = image.shape[:2]
    there = cv2.resize(
        image, (max(round(width * scale), 1), max(round(height * scale), 1)), interpolation=interpolation
    )
    return np.asarray(cv2.resize(there, (width, height), interpolation=interpolation), np.uint8).reshape(image.shape)


def brighten(image: Pixels, gain: float, offset: float = 0, gamma: float = 1) -> Pixels:
    levels = 255 * (np.arange(256) / 255) ** gamma * gain + offset
    return np.rint(levels).clip(0, 255).astype(np.uint8)[image]


@processing("jpeg", rarity_as_disguise=0.8)
def _any_jpeg(image: Pixels, rng: Random) -> Pixels:
    return resave(image, rng.choice([62, 68, 73, 78, 83, 88, 92, 94, 96]), subsample=rng.random() < 0.8)


@processing("resize", rarity_as_disguise=3)  # It hides little, so taking it as likelier would only spend the budget.
def _any_resize(image: Pixels, rng: Random) -> Pixels:
    interpolation = rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4])
    return rescale(image, rng.choice([0.6, 0.7, 0.85, 1.15, 1.35, 1.75]), interpolation)


@processing("brightness")
def _any_brightness(image: Pixels, rng: Random) -> Pixels:
    gain = rng.choice([0.66, 0.77, 0.87, 0.94, 1.06, 1.13, 1.17, 1.24, 1.33])
    return brighten(image, *rng.choice([(gain,), (gain,), (gain,), (1, round(100 * (gain - 1))), (1, 0, gain)]))


def processed_copies(images: Pixels, kinds: Sequence[str]) -> Pixels:
    """For each of N×H×W×C images in turn, a copy of each kind. Strengths are drawn from the image's content."""
    generators = map(Random, digests(images))
    return np.array(
        [PROCESSING[kind].change(image, rng) for image, rng in zip(images, generators, strict=True) for kind in kinds]
    )
