"""What every compiled kernel shares: how it is compiled, and how it walks over images.

Kernels work on one plane at a time, flattened, so that a pixel's neighbours lie at fixed offsets and the inner
loop is one long run that LLVM vectorises whatever the image's width. A small plane stays in the first-level cache.
Numba widens all integer arithmetic to 64 bits; the casts in kernels tell LLVM that narrow lanes are enough.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from sipts import narrow_integers
from sipts.kernel_cache import cache_on_disk
from sipts.narrow_integers import copy_bytes

Planes = NDArray[np.uint8]
"""Images as N×C×H×W, C-contiguous, with one channel or three (RGB)."""

BLOCK_VALUES = 192 << 10
"""How many pixel values to hand a kernel at once: enough to hide the call, and few enough to stay in the cache."""

Flat = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile once, cache on disk and release the GIL. No fast math, so every CPU gives the same bits."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    function.__qualname__ += f"_{_borrowed(function)}"  # Numba names the cache's files after this.
    compiled = numba.njit(**options)(function)
    cache_on_disk(compiled)
    return cast(F, compiled)


def _borrowed(function: Callable[..., Any]) -> str:
    """A hash of the other files that a kernel may call into.

    Numba notices a change only in a kernel's own file, so after an upgrade it would go on running the old callees.
    """
    imported = {inspect.getfile(value.py_func) for value in function.__globals__.values() if is_jitted(value)}
    return _hash_of(frozenset({*imported, __file__, narrow_integers.__file__} - {inspect.getfile(function)}))


@functools.cache
def _hash_of(files: frozenset[str]) -> str:
    return hashlib.sha256(b"".join(sorted(Path(file).read_bytes() for file in files))).hexdigest()[:8]


def inlined(function: F) -> F:
    """Compile as part of each calling kernel. This lets a kernel take a function as an argument and still be cached."""
    return cast(F, numba.njit(inline="always")(function))


def to_planes(pixels: NDArray[np.uint8]) -> Planes:
    """N×H×W×C to N×C×H×W. Kernels are compiled for writable arrays, so this always makes one."""
    count, height, width, channels = pixels.shape
    if channels == 1:
        return pixels.reshape(count, 1, height, width).copy()
    interleaved = np.ascontiguousarray(pixels).reshape(count, -1)
    interleaved.flags.writeable = False
    return _separate(interleaved).reshape(count, 3, height, width)


def to_pixels(planes: Planes) -> NDArray[np.uint8]:
    return np.ascontiguousarray(planes.transpose(0, 2, 3, 1))


@kernel
def _separate(images: Flat) -> Flat:
    out = np.empty((len(images), 3, images.shape[1] // 3), np.uint8)
    for n in range(len(images)):
        for c in range(3):  # One loop that wrote all three would stay scalar, lest the planes overlap.
            values, plane = images[n, c:], out[n, c]
            for i in range(len(plane)):
                plane[i] = values[np.uint64(3 * i)]
    return out


@kernel
def to_byte(value: Any) -> Any:
    return np.uint8(min(max(value, 0), 255))


@kernel
def window(frame: Flat, stride: int) -> tuple[Flat, ...]:
    """Nine views of a flat frame, whose elements at one index are a 3×3 neighbourhood in reading order."""
    middle, bottom = frame[stride:], frame[2 * stride :]
    return frame, frame[1:], frame[2:], middle, middle[1:], middle[2:], bottom, bottom[1:], bottom[2:]


@kernel
def _mirrored(size: int, radius: int) -> Flat:
    """Where each position of a padded axis comes from: mirrored about the edge pixel, as in OpenCV."""
    period = max(2 * size - 2, 1)
    source = np.empty(size + 2 * radius, np.uint64)
    for i in range(len(source)):
        folded = abs(i - radius) % period
        source[i] = min(folded, period - folded)
    return source


@kernel
def _frame(plane: Flat, rows: Flat, columns: Flat, radius: int, frame: Flat) -> None:
    stride, width = len(columns), len(columns) - 2 * radius
    for y in range(len(rows)):
        copy_bytes(plane, np.int64(rows[y]) * width, frame, y * stride + radius, width)
    for edge in range(2 * radius):
        x = edge if edge < radius else edge + width
        for y in range(len(rows)):
            frame[np.uint64(y * stride + x)] = plane[rows[y] * np.uint64(width) + columns[x]]


STRIP = 4096
"""How many outputs a filter's body makes in one call, so that its temporaries fit the cache for any image."""


@inlined
def over_planes(images: Planes, radius: int, body: Callable[..., None], argument: Any) -> Planes:
    """Run a neighbourhood filter on every plane.

    `body(frame, stride, out, argument)` sets `out[i]` from the square whose top left corner is `frame[i]`. The frame
    is the plane with a mirrored border, `stride` values a row. Outputs that straddle two rows are thrown away.
    """
    height, width = images.shape[2:]
    rows, columns = _mirrored(height, radius), _mirrored(width, radius)
    stride = len(columns)
    band = max(STRIP // stride, 8 * radius)
    frame = np.zeros((band + 2 * radius) * stride + 2 * radius + 256, np.uint8)
    strip = np.empty(band * stride + 128, np.uint8)
    planes = images.reshape(-1, height * width)
    out = np.empty_like(planes)
    for p in range(len(planes)):
        plane, result = planes[p], out[p]
        for top in range(0, height, band):
            count = min(band, height - top)
            _frame(plane, rows[top : top + count + 2 * radius], columns, radius, frame)
            body(frame, stride, strip[: -(-count * stride // 128) * 128], argument)  # whole vectors: no scalar tail
            for y in range(count):
                copy_bytes(strip, y * stride, result, (top + y) * width, width)
    return out.reshape(images.shape)
