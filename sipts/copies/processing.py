"""The kinds of harmless processing. A tolerant SIPTS is fitted to let them pass, and every report tries them."""

import math
import string
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.batch import Pixels
from sipts.images.processing import brighten, resave, resave_webp, rescale, to_levels
from sipts.registry import Registry

Change = Callable[[Pixels, Generator], Pixels]

MOST_ENLARGED_PIXELS = 500_000


@dataclass(frozen=True)
class Processing:
    name: str
    change: Change
    turns: int
    encoding: bool

    def __call__(self, image: Pixels, rng: Generator) -> Pixels:
        changed = np.atleast_3d(self.change(image.copy(), rng))
        if (changed.shape, changed.dtype) != (image.shape, image.dtype):
            raise SiptsError(f"The processing {self.name} must return uint8 of shape {image.shape}.")
        return np.ascontiguousarray(changed)


PROCESSING: Registry[Processing] = Registry("kind of processing", "sipts.processing")


def processing(*, turns: int = 1, encoding: bool = False) -> Callable[[Change], Change]:
    """Register `function(image, rng)` under its own name. It changes H×W×C pixels, at a strength that it draws.

    `turns` is its weight among the training copies. An `encoding` is a lossy file format: it comes after any other
    processing, and members are chosen to catch the attacks that it hides.
    """

    def register(change: Change) -> Change:
        PROCESSING.add(change.__name__, Processing(change.__name__, change, turns, encoding))
        return change

    return register


@processing(turns=6, encoding=True)
def jpeg(image: Pixels, rng: Generator) -> Pixels:
    return resave(image, int(rng.integers(62, 85)), subsample=rng.random() < 0.9)


@processing(turns=4, encoding=True)
def fine_jpeg(image: Pixels, rng: Generator) -> Pixels:
    return resave(image, int(rng.integers(85, 97)), subsample=rng.random() < 0.8)


@processing(turns=3, encoding=True)
def webp(image: Pixels, rng: Generator) -> Pixels:
    return resave_webp(image, int(rng.integers(65, 96)))


@processing()
def resize(image: Pixels, rng: Generator) -> Pixels:
    interpolation = rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4])
    return rescale(image, rng.choice([0.6, 0.7, 0.85, 1.15, 1.35, 1.75]), int(interpolation))


@processing()
def brightness(image: Pixels, rng: Generator) -> Pixels:
    gain = rng.uniform(0.66, 1.33)
    gained, shifted, curved = (gain,), (1, round(100 * (gain - 1))), (1, 0, gain)
    return brighten(image, *(gained, gained, gained, shifted, curved)[rng.integers(5)])


@processing(turns=2)
def sharpening(image: Pixels, rng: Generator) -> Pixels:
    values = image.astype(np.float32)
    return to_levels(values + rng.uniform(0.3, 1.1) * (values - _blurred(values, rng.uniform(0.6, 1.5))))


@processing()
def palette(image: Pixels, rng: Generator) -> Pixels:
    """As in a GIF: the web's colours or the image's own, mostly dithered."""
    return _like(image, _in_few_colours(_picture(image), rng))


@processing(turns=2)
def shrunk_palette(image: Pixels, rng: Generator) -> Pixels:
    """The same at a larger size. Shrinking leaves faint colour noise, which is much like an attack's."""
    larger = _picture(image).resize(_scaled(image, min(between(1, 3, rng), _room_to_enlarge(image))))
    smoothing = Image.Resampling.BILINEAR if rng.random() < 0.5 else Image.Resampling.BICUBIC
    return _like(image, _in_few_colours(larger, rng).resize(_scaled(image, rng.uniform(0.5, 0.95)), smoothing))


def _picture(image: Pixels) -> Image.Image:
    return Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3)))


def _like(image: Pixels, picture: Image.Image) -> Pixels:
    return _mirrored_to_fill(np.asarray(picture.convert("RGB" if image.shape[2] == 3 else "L")), image)


def _in_few_colours(picture: Image.Image, rng: Generator) -> Image.Image:
    if rng.random() < 0.6:
        return picture.convert("P", dither=Image.Dither.FLOYDSTEINBERG).convert("RGB")
    colours = picture.quantize(int(rng.choice([32, 64, 128, 256])), Image.Quantize.FASTOCTREE)
    dither = Image.Dither.FLOYDSTEINBERG if rng.random() < 0.7 else Image.Dither.NONE
    return picture.quantize(palette=colours, dither=dither).convert("RGB")


def _room_to_enlarge(image: Pixels) -> float:
    return max(math.sqrt(MOST_ENLARGED_PIXELS / math.prod(image.shape[:2])), 1)


@processing()
def aliasing(image: Pixels, rng: Generator) -> Pixels:
    """Shrunk with no smoothing, as OpenCV and TensorFlow do by default."""
    interpolation = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    smaller = cv2.resize(image, _scaled(image, between(0.25, 0.8, rng)), interpolation=interpolation)
    return _mirrored_to_fill(smaller, image)


@processing(turns=2)
def camera_noise(image: Pixels, rng: Generator) -> Pixels:
    """A sensor's noise is not white: demosaicing ties the channels together, and the camera smooths its colour."""
    height, width, channels = image.shape
    sensor = (rng.standard_normal((height + 4, width + 4), np.float32) * 2048 + 32768).astype(np.uint16)
    noise = cv2.cvtColor(sensor, cv2.COLOR_BayerRG2RGB_EA)[2:-2, 2:-2].astype(np.float32) / 2048 - 16
    grain, blotch_size = noise.mean(2, keepdims=True), between(0.7, 3, rng)
    saturation = between(0.25, 1.5, rng) * math.sqrt(blotch_size)
    blotches = saturation * _blurred(noise - grain, blotch_size) if channels == 3 else 0
    scene = image.astype(np.float32)
    if rng.random() < 0.6:  # Noise shows at a camera's own resolution, at which little else is sharp.
        columns, rows = _scaled(image, 1 / between(1.5, 12, rng))
        zoomed = cv2.resize(scene[:rows, :columns], (width, height), interpolation=cv2.INTER_CUBIC)
        scene = np.atleast_3d(zoomed).clip(0, 255)
    strength = between(1, 6, rng) * np.sqrt(0.3 + scene.mean(2, keepdims=True) / 160)
    grain = _blurred(grain, rng.uniform(0.2, 0.7))
    grain += rng.uniform(0, 1.5) * (grain - _blurred(grain, 1.2))  # Cameras sharpen.
    noisy = to_levels(scene + strength * (grain + blotches))
    return resave(noisy, int(rng.integers(75, 99)), subsample=rng.random() < 0.7) if rng.random() < 0.6 else noisy


@processing()
def caption(image: Pixels, rng: Generator) -> Pixels:
    height, width = image.shape[:2]
    for _ in range(rng.integers(1, 5)):
        colour = rng.integers(256, size=3) if rng.random() < 0.5 else np.full(3, 255 * rng.integers(2))
        left, bottom, size = int(rng.integers(width // 2 + 1)), int(rng.integers(height + 1)), rng.uniform(0.3, 1)
        if rng.random() < 0.4:
            image[max(bottom - round(26 * size), 0) : bottom + round(8 * size)] = (255 - colour)[: image.shape[2]]
        font, weight = int(rng.integers(4)), int(rng.integers(1, 3))
        cv2.putText(image, _words(rng), (left, bottom), font, size, colour.tolist(), weight, cv2.LINE_AA)
    return image


@processing()
def screenshot(image: Pixels, rng: Generator) -> Pixels:
    """Shrunk into a page of small text, whose edges are coloured because screens draw it by subpixels."""
    height, width, channels = image.shape
    paper = int(rng.choice([255, 245, 30]))
    subpixels = np.full((3 * height, 3 * width), paper, np.uint8)
    for bottom in range(int(rng.integers(48)), 3 * height + 48, 48):
        cv2.putText(subpixels, _words(rng) * 4, (0, bottom), 0, 1.1, 255 - paper, 2, cv2.LINE_AA)
    lines = cv2.blur(cv2.resize(subpixels, (3 * width, height), interpolation=cv2.INTER_AREA), (3, 1))
    page = np.asarray(lines, np.uint8).reshape(height, width, 3)[..., :channels]
    shown = np.atleast_3d(cv2.resize(image, _scaled(image, rng.uniform(0.6, 0.95))))
    top, left = (rng.integers(whole - part + 1) for whole, part in zip(page.shape[:2], shown.shape, strict=False))
    page[top : top + shown.shape[0], left : left + shown.shape[1]] = shown
    return page


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma).reshape(values.shape)


def between(least: float, most: float, rng: Generator) -> float:
    """A strength, as likely in one octave as in another."""
    return least * (most / least) ** rng.random()


def _scaled(image: Pixels, scale: float) -> tuple[int, int]:
    """The width and the height."""
    return math.ceil(image.shape[1] * scale), math.ceil(image.shape[0] * scale)


def _mirrored_to_fill(smaller: np.ndarray, image: Pixels) -> Pixels:
    below, beside = image.shape[0] - smaller.shape[0], image.shape[1] - smaller.shape[1]
    return np.asarray(cv2.copyMakeBorder(smaller, 0, below, 0, beside, cv2.BORDER_REFLECT), np.uint8)


def _words(rng: Generator) -> str:
    letters = string.ascii_letters + string.digits + " " * 10
    return "".join(letters[n] for n in rng.integers(len(letters), size=rng.integers(5, 25)))
