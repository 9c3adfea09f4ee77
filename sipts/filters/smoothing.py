"""The paper's two edge-preserving smoothers. Both work on each channel alone."""

import math
from typing import Any

import numpy as np

from sipts.filters.registry import image_filter
from sipts.kernels import Flat, Planes, kernel, over_planes, to_byte, window
from sipts.narrow_integers import dot16, high

f32 = np.float32


@image_filter(cost=4)
@kernel
def adaptive_smoothing(images: Planes) -> Planes:
    """The 3×3 mean, weighted by exp(−(gx² + gy²)/72) of each neighbour's gradient."""
    return over_planes(images, 2, _adapt, None)


@kernel
def _exp2(x: Any) -> Any:
    """2^x for −127 < x ≤ 0, to four digits. Unlike `exp`, it vectorises and is the same on every system."""
    shifted = x + f32(127)
    whole = np.int32(shifted)
    part = shifted - f32(whole)
    return np.int32(whole << 23).view(f32) * (
        f32(1) + part * (f32(0.69583) + part * (f32(0.22606) + part * f32(0.07802)))
    )


@kernel
def _adapt(frame: Flat, stride: int, out: Flat, _: None) -> None:
    size = len(out) + 2 * stride + 2
    weights, weighted = np.empty(size, f32), np.empty(size, f32)
    _nw, n, _ne, w, c, e, _sw, s, _se = window(frame, stride)
    for i in range(size):
        gx, gy = f32(e[i]) - f32(w[i]), f32(s[i]) - f32(n[i])
        weight = _exp2(min(gx * gx + gy * gy, f32(4000)) * f32(-math.log2(math.e) / 72)) + f32(1e-12)
        weights[i], weighted[i] = weight, weight * f32(c[i])
    above, below = _sum_down(weighted, stride), _sum_down(weights, stride)
    for i in range(len(out)):
        total, weight = above[i] + above[i + 1] + above[i + 2], below[i] + below[i + 1] + below[i + 2]
        out[i] = np.int32(total / weight + f32(0.5))


@kernel
def _sum_down(values: Flat, stride: int) -> Flat:
    out, middle, bottom = np.empty(len(values) - 2 * stride, f32), values[stride:], values[2 * stride :]
    for i in range(len(out)):
        out[i] = values[i] + middle[i] + bottom[i]
    return out


RADIUS = 4
ONE = 1024  # the centre pixel's weight
VERTEX = 52500  # of the parabola that best fits exp(−x / 40000), in 65536ths
LOWEST = 65535 - VERTEX**2 // 65536
HALF_DISC = np.array(
    [
        (dy, dx, 250 * (dy * dy + dx * dx))  # a distance in space, as the squared difference that weighs the same
        for dy in range(RADIUS + 1)
        for dx in range(-RADIUS, RADIUS + 1)
        if (dy, dx) > (0, 0) and dy * dy + dx * dx <= RADIUS**2
    ],
    np.int16,
)


@image_filter(cost=16)
@kernel
def bilateral_smoothing(images: Planes) -> Planes:
    """The bilateral filter over a disc of diameter 9, with spatial σ √10 and colour σ 50."""
    return over_planes(images, RADIUS, _bilateral, None)


@kernel
def _weight(difference: Any, reach: Any) -> Any:
    """ONE · exp(−(difference² + distance) / 5000), where `reach` is VERTEX − distance: a parabola to the eighth."""
    square = np.uint16(dot16((difference,), (difference,)))
    root = dot16((1, 1), (_squared(max(reach, square) - square), LOWEST))
    return np.uint16(_squared(_squared(_squared(root))) >> 6)


@kernel
def _squared(value: Any) -> Any:
    return high(value, value)


@kernel
def _pairs(centre: int, values: Flat, stride: int, tap: Flat, size: int, pull: Flat, weight: Flat) -> int:
    """The weight and the pull of every pair of pixels that lie `tap` apart. Returns how far that is in `values`."""
    step, reach = tap[0] * stride + tap[1], np.uint16(VERTEX - tap[2])
    here, there = values[centre - step :], values[centre:]
    for i in range(-(-(size + step) // 64) * 64):
        difference = dot16((1, -1), (there[i], here[i]))
        weight[i] = w = _weight(difference, reach)
        pull[i] = dot16((difference,), (w,)) >> 6
    return step


@kernel
def _gather(total: Flat, a: Flat, a_step: int, b: Flat, b_step: int, sign: int) -> None:
    """Add what each pixel gets from the pairs that it starts, and `sign` times that from those that it ends."""
    a_ahead, b_ahead = a[a_step:], b[b_step:]
    for i in range(len(total)):
        total[i] = dot16((1, 1, 1, sign, sign), (total[i], a_ahead[i], b_ahead[i], a[i], b[i]))


@kernel
def _bilateral(frame: Flat, stride: int, out: Flat, _: None) -> None:
    """Two pixels pull on each other equally, so each pair's weight is worked out once and used twice."""
    first, size, values = RADIUS * stride + RADIUS, len(out), frame.astype(np.int16)
    pulls, totals = np.zeros(size, np.int16), np.full(size, ONE, np.int16)
    room = -(-(size + first + 64) // 16) * 16
    pull, weight = np.empty((2, room), np.int16), np.empty((2, room), np.int16)
    for tap in range(0, len(HALF_DISC), 2):  # Two at a time, which halves the passes over the sums.
        a = _pairs(first, values, stride, HALF_DISC[tap], size, pull[0], weight[0])
        b = _pairs(first, values, stride, HALF_DISC[tap + 1], size, pull[1], weight[1])
        _gather(pulls, pull[0], a, pull[1], b, -1)
        _gather(totals, weight[0], a, weight[1], b, 1)
    centre = frame[first:]
    for i in range(size):
        out[i] = to_byte(np.int32(f32(centre[i]) + f32(pulls[i]) * f32(64) / f32(np.uint16(totals[i])) + f32(0.5)))
