"""Making an image's copies. They follow from its pixels alone, so they are made again where needed and never stored."""

import math
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from sipts import tuning
from sipts.copies.processing import PROCESSING
from sipts.copies.synthetic import SYNTHETIC
from sipts.frozen import Frozen
from sipts.images.batch import Pixels
from sipts.images.preparing import prepare, resize
from sipts.images.processing import to_levels
from sipts.pipeline import Pipeline


class CopyRecipe(Frozen):
    """How many copies each image gets, and how they are made."""

    kinds: tuple[str | None, ...]
    """The kinds of processing, which a dataset's copies take in turn. None is no processing."""
    each: int
    tiles: bool = False
    """Whether they are for training: cut from anywhere, turned, and often processed twice."""
    recolour: bool = False
    """Whether tiles may have their channels swapped. That would change an attack, but not what is clean."""
    synthetic: str | None = None
    """The perturbation that comes before the processing."""

    def turns(self, positions: np.ndarray) -> np.ndarray:
        """For images at these positions in their dataset, each copy's place in `kinds`."""
        return np.add.outer(positions * self.each, np.arange(self.each)) % len(self.kinds)

    def copies(self, image: Pixels, digest: bytes, position: int, pipeline: Pipeline | None) -> Iterator[Pixels]:
        """Of an H×W×C original, with any processing before the pipeline, as it is for an upload."""
        pipeline = pipeline or Pipeline()
        salt = zlib.crc32(f"{self.each} {self.tiles} {self.synthetic}".encode())
        rng = np.random.default_rng([int.from_bytes(digest), salt])
        original = small_enough(image, pipeline)
        prepared = prepare(pipeline, image) if self.tiles else None
        for turn in self.turns(np.array(position)).tolist():
            kind = self.kinds[turn]
            if prepared is None:
                yield prepare(pipeline, self._changed(original, kind, rng))
            elif kind or self.synthetic:
                yield self._tile(original, pipeline, kind, rng)
            else:
                yield self._tile(prepared, Pipeline(), kind, rng)

    def _tile(self, original: Pixels, pipeline: Pipeline, kind: str | None, rng: Generator) -> Pixels:
        """Only the part of the original that the tile shows is processed."""
        resized = pipeline.resized(*original.shape[:2])
        kept, corner = pipeline.cropped(*resized), pipeline.corner(*resized)
        window, size = [], []
        for whole, scaled, seen, start in zip(original.shape, resized, kept, corner, strict=False):
            size.append(side := min(tuning.TILE_SIDE, seen, scaled))
            first = math.floor((max(start, 0) + rng.integers(min(seen, scaled) - side + 1)) * whole / scaled)
            window.append(slice(first, first + math.ceil(side * whole / scaled)))
        part = original[window[0], window[1]][:: rng.choice([1, -1]), :: rng.choice([1, -1])]
        if part.shape == original.shape:
            part = _shifted(part, rng)
        if self.recolour and rng.random() < tuning.BUSIER_SHARE:
            part = _busier(original, part.shape, rng)
        if self.recolour and rng.random() < tuning.RECOLOURED_SHARE:
            part = part[..., rng.permutation(part.shape[2])]
        tile = resize(self._changed(np.ascontiguousarray(part), kind, rng), (size[0], size[1]), pipeline.interpolation)
        return tile.transpose(1, 0, 2) if size[0] == size[1] and rng.random() < 0.5 else tile

    def _changed(self, image: Pixels, kind: str | None, rng: Generator) -> Pixels:
        if self.synthetic:
            image = SYNTHETIC[self.synthetic].add_to(image, rng)
        if kind is None:
            return image
        if self.tiles and PROCESSING[kind].encoding:
            for earlier in dict.fromkeys(self.kinds):
                if earlier and not PROCESSING[earlier].encoding and rng.random() < tuning.EARLIER_STEP_CHANCE:
                    image = PROCESSING[earlier](image, rng)
        return PROCESSING[kind](image, rng)


def small_enough(original: Pixels, pipeline: Pipeline) -> Pixels:
    """Processing a large photo whole would take seconds, and the resize would leave almost no trace of it."""
    height, width = pipeline.resized(*original.shape[:2])
    most = tuning.LARGEST_ORIGINAL * height, tuning.LARGEST_ORIGINAL * width
    larger = original.shape[0] > most[0] and original.shape[1] > most[1]
    return resize(original, most, pipeline.interpolation) if larger else original


def _shifted(image: Pixels, rng: Generator) -> Pixels:
    """A tile with no room to move would always meet JPEG's blocks in the same way."""
    top, left = rng.integers(2 * tuning.TILE_SHIFT + 1, size=2)
    if rng.random() >= tuning.SHIFTED_SHARE:
        return image
    padded = np.pad(image, [(tuning.TILE_SHIFT,) * 2] * 2 + [(0, 0)], "reflect")
    return padded[top : top + image.shape[0], left : left + image.shape[1]]


def _busier(image: Pixels, shape: tuple[int, ...], rng: Generator) -> Pixels:
    """A tile with more and louder detail than the image has, by shrinking it."""
    height, width = shape[:2]
    scale = rng.uniform(0.25, 0.8)
    size = math.ceil(image.shape[0] * scale), math.ceil(image.shape[1] * scale)
    small = resize(image, size, "bicubic" if rng.random() < 0.5 else "opencv-area")
    small = np.pad(small, ((0, max(height - size[0], 0)), (0, max(width - size[1], 0)), (0, 0)), "symmetric")
    top, left = rng.integers(small.shape[0] - height + 1), rng.integers(small.shape[1] - width + 1)
    part = small[top : top + height, left : left + width].astype(np.float32)
    grey = part.mean(2, keepdims=True)
    return to_levels(grey + (part - grey) * rng.uniform(0.8, 1.6))
