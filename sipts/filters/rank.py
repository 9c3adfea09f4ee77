"""Filters that pick a value from each 3×3 neighbourhood by its rank."""

from typing import Any

from sipts.filters.registry import image_filter
from sipts.kernels import Flat, Planes, kernel, over_planes, window


@image_filter()
@kernel
def thinning(images: Planes) -> Planes:
    """Erosion: the darkest of each 3×3 neighbourhood."""
    return over_planes(images, 1, _darkest, None)


@image_filter()
@kernel
def thickening(images: Planes) -> Planes:
    """Dilation: the brightest of each 3×3 neighbourhood."""
    return over_planes(images, 1, _brightest, None)


@image_filter()
@kernel
def median(images: Planes) -> Planes:
    """The median of each 3×3 neighbourhood."""
    return over_planes(images, 1, _median, None)


@image_filter()
@kernel
def despeckle(images: Planes) -> Planes:
    """Pull each pixel into the range of its eight neighbours, which changes only isolated peaks and pits."""
    return over_planes(images, 1, _clamp, None)


@image_filter(cost=2)
def desalt(images: Planes) -> Planes:
    """Replace only the values at 0 or 255 by their median: the usual cure for salt-and-pepper noise."""
    return _where_saturated(images, median(images))


@kernel
def _where_saturated(images: Planes, replacement: Planes) -> Planes:
    values, out = images.reshape(-1), replacement.reshape(-1)
    for i in range(len(out)):
        value, other = values[i], out[i]
        out[i] = other if (value == 0) | (value == 255) else value
    return replacement


@kernel
def _darkest(frame: Flat, stride: int, out: Flat, _: None) -> None:
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        out[i] = min(nw[i], n[i], ne[i], w[i], c[i], e[i], sw[i], s[i], se[i])


@kernel
def _brightest(frame: Flat, stride: int, out: Flat, _: None) -> None:
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        out[i] = max(nw[i], n[i], ne[i], w[i], c[i], e[i], sw[i], s[i], se[i])


@kernel
def _clamp(frame: Flat, stride: int, out: Flat, _: None) -> None:
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        ring = nw[i], n[i], ne[i], w[i], e[i], sw[i], s[i], se[i]
        out[i] = min(max(c[i], min(ring)), max(ring))


@kernel
def _sorted(a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
    return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)


@kernel
def _median(frame: Flat, stride: int, out: Flat, _: None) -> None:
    """With each row sorted, the median lies between the highest low, the middle middle and the lowest high."""
    nw, n, ne, w, c, e, sw, s, se = window(frame, stride)
    for i in range(len(out)):
        top, row, bottom = _sorted(nw[i], n[i], ne[i]), _sorted(w[i], c[i], e[i]), _sorted(sw[i], s[i], se[i])
        middle = _sorted(top[1], row[1], bottom[1])[1]
        out[i] = _sorted(max(top[0], row[0], bottom[0]), middle, min(top[2], row[2], bottom[2]))[1]
