"""Filters that take a fixed weighted sum of each pixel's neighbourhood: blurs and predictors."""

import numpy as np

from sipts.filters.registry import image_filter
from sipts.kernels import Flat, Planes, kernel, over_planes, to_byte, window
from sipts.narrow_integers import dot16, dot32

GAUSSIAN = (28, 61, 78)  # half of a 5-tap Gaussian with σ 1.4, in 256ths


@image_filter(cost=2)
def blur(images: Planes) -> Planes:
    """Gaussian blur, 5×5 with σ 1.4."""
    return _separable(images, (*GAUSSIAN, 0, 1))


@image_filter(cost=2)
def sharpen(images: Planes) -> Planes:
    """Twice the image minus its blur."""
    return _separable(images, (*GAUSSIAN, 2, -1))


@image_filter()
def soften(images: Planes) -> Planes:
    """Gaussian blur, 3×3."""
    return _weighted(images, (4, 2, 2, 1))


@image_filter(values=(0, 1, 2, 3, 4, 5, 6))
def predict(images: Planes, corners: int = 4) -> Planes:
    """Predict each pixel from its eight neighbours; each corner counts as minus `corners` sixteenths."""
    return _weighted(images, (0, 4 + corners, 4 + corners, -corners))


@image_filter(values=(1, 2, 3, 4, 5, 6), cost=2)
def predict_wide(images: Planes, reach: int = 3) -> Planes:
    """Predict each pixel from its 5×5 neighbourhood; the outer ring counts by `reach` sixteenths."""
    return _separable(images, (16 * reach, -128 - 16 * reach, 256, 1, -1))


@image_filter()
def predict_row(images: Planes) -> Planes:
    """Predict each pixel from its left and right neighbours."""
    return _weighted(images, (0, 8, 0, 0))


@image_filter()
def predict_column(images: Planes) -> Planes:
    """Predict each pixel from the neighbours above and below it."""
    return _weighted(images, (0, 0, 8, 0))


@kernel
def _weighted(images: Planes, sixteenths: tuple[int, ...]) -> Planes:
    return over_planes(images, 1, _weigh, np.array(sixteenths, np.int16))


@kernel
def _weigh(frame: Flat, stride: int, out: Flat, sixteenths: Flat) -> None:
    centre, beside, above, corner = sixteenths
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        ring = w[i] + e[i], n[i] + s[i], nw[i] + ne[i] + sw[i] + se[i]
        out[i] = to_byte(dot16((centre, beside, above, corner, 1), (c[i], ring[0], ring[1], ring[2], 8)) >> 4)


@kernel
def _separable(images: Planes, weights: tuple[int, ...]) -> Planes:
    return over_planes(images, 2, _convolve, weights)


@kernel
def _convolve(frame: Flat, stride: int, out: Flat, weights: tuple[int, ...]) -> None:
    """`keep` times the pixel plus `gain` times its convolution, down and across, with five symmetric taps."""
    far, near, centre, keep, gain = weights
    down = np.empty(len(out) + 4, np.int32)
    a, b, c, d, e = frame, frame[stride:], frame[2 * stride :], frame[3 * stride :], frame[4 * stride :]
    for i in range(len(down)):
        down[i] = dot32((far, near, centre), (dot16((1, 1), (a[i], e[i])), dot16((1, 1), (b[i], d[i])), c[i]))
    for i in range(len(out)):
        across = dot32(
            (far, near, centre, near, far, 1), (down[i], down[i + 1], down[i + 2], down[i + 3], down[i + 4], 32768)
        )
        out[i] = to_byte(dot16((keep, gain), (c[i + 2], across >> 16)))
