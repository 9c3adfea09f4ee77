"""Additive noise. It is fixed by position, so that an image's score never depends on its batch."""

import functools
import hashlib

import numpy as np

from sipts.filters.registry import image_filter
from sipts.kernels import Flat, Planes, kernel, to_byte

PERIOD = 65521  # a prime, so that the pattern does not line up with an image's rows


@functools.cache
def pattern() -> Flat:
    """Uniform in ±10. It comes from a hash because NumPy does not promise that its generators stay the same."""
    stream = np.frombuffer(hashlib.shake_128(b"sipts noise").digest(2 * PERIOD), "<u2")
    return (stream % 21).astype(np.int8) - np.int8(10)


@image_filter()
def additive_noise(images: Planes) -> Planes:
    """Add uniform noise in ±10 that wraps round at 0 and 255, as in the paper's tool."""
    return _add(images, pattern(), True)


@image_filter()
def clipped_noise(images: Planes) -> Planes:
    """Add uniform noise in ±10 that stops at 0 and 255."""
    return _add(images, pattern(), False)


@kernel
def _add(images: Planes, noise: Flat, wrap: bool) -> Planes:
    flat = images.reshape(len(images), -1)
    out = np.empty_like(flat)
    for n in range(len(flat)):
        for start in range(0, flat.shape[1], PERIOD):
            source, target = flat[n, start : start + PERIOD], out[n, start:]
            for i in range(len(source)):
                value = np.int16(source[i] + noise[i])
                target[i] = np.uint8(value) if wrap else to_byte(value)
    return out.reshape(images.shape)
