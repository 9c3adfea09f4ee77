"""Filters that throw information away: resolution, bit depth, fine detail."""

import functools

import cv2
import numpy as np

from sipts.filters.registry import image_filter
from sipts.images.processing import resave
from sipts.kernels import Flat, Planes, kernel, to_pixels, to_planes


@image_filter(cost=0.5)
def blank(images: Planes) -> Planes:
    """Remove everything, so that the residual is the image itself."""
    return np.zeros_like(images)


@image_filter(values=(2, 4, 8), cost=2)
def pixellate(images: Planes, size: int = 8) -> Planes:
    """Replace each `size`×`size` block by its mean. Blocks at the right and bottom edges may be smaller."""
    return _block_means(images, size)


@kernel
def _block_means(images: Planes, size: int) -> Planes:
    height, width = images.shape[2:]
    planes = images.reshape(-1, height, width)
    out = np.empty_like(planes)
    columns, means = np.empty(width, np.uint16), np.empty(width, np.uint8)
    for p in range(len(planes)):
        for top in range(0, height, size):
            rows = np.uint64(top), np.uint64(min(top + size, height))
            columns[:] = 0
            for y in range(*rows):
                for x in range(width):
                    columns[x] += planes[p, y, x]
            for left in range(0, width, size):
                span = np.uint64(left), np.uint64(min(left + size, width))
                area, total = np.uint32((rows[1] - rows[0]) * (span[1] - span[0])), np.uint32(0)
                for x in range(*span):
                    total = np.uint32(total + columns[x])
                mean = np.uint32(total + area // np.uint32(2)) // area
                for x in range(*span):
                    means[x] = mean
            for y in range(*rows):
                for x in range(width):
                    out[p, y, x] = means[x]
    return out.reshape(images.shape)


@image_filter(values=(1, 2, 3, 4, 5, 6, 7))
def bit_depth(images: Planes, bits: int = 5) -> Planes:
    """Round to the nearest of 2^`bits` evenly spaced levels."""
    return np.asarray(cv2.LUT(images.reshape(1, -1), _levels(bits)), np.uint8).reshape(images.shape)


@functools.cache
def _levels(bits: int) -> Flat:
    step = 255 / (2**bits - 1)
    return np.rint(np.rint(np.arange(256) / step) * step).astype(np.uint8)


@image_filter(values=(50, 75, 90, 95), cost=40)
def jpeg(images: Planes, quality: int = 75) -> Planes:
    """Save as a JPEG of this quality, with subsampled chroma, and read it back."""
    return to_planes(np.array([resave(image, quality) for image in to_pixels(images)]))
