"""Band energies in opponent colours, at three scales, for each region of an image.

Compression erases the pixel-level noise that `texture` reads, but leaves an attack's coarser colour. A photograph has
little of that between green and magenta, and what it has follows its brightness. So the residual is viewed as
brightness, red against blue and green against magenta, at full, half and quarter size. Each size gives:

- **Capped band means,** of eight 3×3 patterns pooled into five bands, under three caps.
- **Colour spreads,** for three ranges of frequency: the mean logarithm, over small windows, of each view's variance,
  and of what is left of the colour views' once brightness, and then red against blue, have explained what they can.

The kernel keeps regions side by side, one in each lane of a vector, so that its loops are long for any region size.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.differentiable import Tensor, cat, mix, stack, windows, with_gradient_of
from sipts.features.feature_set import Block, feature_set
from sipts.kernels import Flat, Planes, inlined, kernel

f32 = np.float32
at = np.uint64  # An unsigned index spares Numba's check for a negative one, which would stop vectorisation.

VIEWS = np.array([[0.299, 0.587, 0.114], [0.35, 0, -0.35], [0.25, -0.5, 0.25]], f32)
SIZES = 3
CAPS = (0.5, 2.0, 8.0)
BANDS, RANGES = 5, 3
CAP_FLOOR, VARIANCE_FLOOR = 0.04, 0.02
SCALE = 16
"""Steps in a unit of natural logarithm."""

SMOOTH = CURVE = f32(1 / math.sqrt(6))
SLOPE = f32(1 / math.sqrt(2))
TAPS = np.array([[1, 2, 1], [1, 0, -1], [1, -2, 1]]) * np.array([[SMOOTH], [SLOPE], [CURVE]])
DOWN_AND_ACROSS = (0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (1, 2), (2, 1), (2, 2)
PATTERNS = np.array([np.outer(TAPS[down], TAPS[across]).ravel() for down, across in DOWN_AND_ACROSS])
BAND_OF_PATTERN, RANGE_OF_PATTERN = (0, 0, 1, 1, 2, 3, 3, 4), (0, 0, 1, 1, 1, 2, 2, 2)

LANES = 64
CAPPED, SPREADS = len(CAPS) * BANDS, 6
PER_SIZE = 3 * CAPPED + RANGES * SPREADS


def region_side(height: int, width: int) -> int:
    """At least three regions fit across an image, unless they would be under 8 pixels."""
    return max(side for side in (8, 16, 32) if side == 8 or 3 * side <= min(height, width))


def blocks(channels: int) -> list[Block]:
    sizes = {"capped bands": channels * CAPPED, "colour spreads": RANGES * (SPREADS if channels == 3 else 1)}
    return [Block(name, size, 0.01 * SCALE**2) for _ in range(SIZES) for name, size in sizes.items()]


GREY = [size * PER_SIZE + n for size in range(SIZES) for n in (*range(CAPPED), *range(3 * CAPPED, PER_SIZE, SPREADS))]


def statement(images: Tensor, filtered: Tensor) -> Tensor:
    side = region_side(*images.shape[2:])
    rows, columns = (_all_positions(side, length) for length in images.shape[2:])
    regions = (images - filtered)[:, :, rows[:, None, :, None], columns[:, None]].flatten(2, 3)
    views = mix(VIEWS if images.shape[1] == 3 else np.eye(1), regions.movedim(1, 0))  # By view, image and region.
    features = []
    for size in range(SIZES):
        skipped, step = (4 >> size) - 1, 1 if size else 2
        inner = slice(skipped, views.shape[-1] - skipped)
        responses = mix(PATTERNS, windows(views[..., inner, inner], 3)[..., ::step, ::step])
        features += [_stated_capped(responses), _stated_spreads(responses, min(side >> size, 4) // step)]
        views = _in_squares(views, 2)
    return SCALE * cat(features, 0).movedim(0, 2)


def _stated_capped(responses: Tensor) -> Tensor:
    sizes, into_bands = responses.abs(), np.eye(BANDS)[:, BAND_OF_PATTERN] / np.bincount(BAND_OF_PATTERN)[:, None]
    capped = (with_gradient_of(sizes * cap / (sizes + cap), sizes.clamp(max=cap)) for cap in CAPS)
    means = stack([mix(into_bands, under_cap.mean((-2, -1))) for under_cap in capped], 0)
    return (means.movedim(2, 0).flatten(0, 2) + CAP_FLOOR).log()


def _stated_spreads(responses: Tensor, window: int) -> Tensor:
    def covariance(a: int, b: int) -> Tensor:
        return mix(np.eye(RANGES)[:, RANGE_OF_PATTERN], _in_squares(responses[:, a] * responses[:, b], window))

    spreads = [covariance(view, view) + VARIANCE_FLOOR for view in range(responses.shape[1])]
    if len(spreads) == 3:
        (aa, bb, cc), ab, ac, bc = spreads, covariance(0, 1), covariance(0, 2), covariance(1, 2)
        b_left, c_left = ((own - shared**2 / aa).clamp(min=VARIANCE_FLOOR) for own, shared in ((bb, ab), (cc, ac)))
        spreads += [b_left, c_left, (c_left - (bc - ab * ac / aa) ** 2 / b_left).clamp(min=VARIANCE_FLOOR)]
    return stack(spreads, 1).log().mean((-2, -1)).flatten(0, 1) / 2


def _in_squares(planes: Tensor, side: int) -> Tensor:
    """Their means."""
    return planes.unflatten(-2, (-1, side)).mean(-2).unflatten(-1, (-1, side)).mean(-1)


def _all_positions(side: int, length: int) -> NDArray[np.int64]:
    positions = np.empty((-(-length // side), side + 8), np.uint64)
    for number, row in enumerate(positions):
        _positions(number, side, length, row)
    return positions.astype(np.int64)


@feature_set(version=1, blocks=blocks, rule="network", statement=statement)
def colour_bands(images: Planes, filtered: Planes) -> NDArray[np.int8]:
    """Regions run in reading order. The last of a row or column is moved in, to end at the edge."""
    features = _regions(images, filtered, region_side(*images.shape[2:]))
    return features if images.shape[1] == 3 else np.ascontiguousarray(features[..., GREY])


@kernel
def _regions(images: Planes, filtered: Planes, side: int) -> Flat:
    count, channels, height, width = images.shape
    down, across = -(-height // side), -(-width // side)
    total, span = count * down * across, side + 8
    out = np.empty((total, SIZES * PER_SIZE), np.int8)
    residual = np.zeros((channels, span * span * LANES), np.int16)
    pyramid = np.zeros((SIZES, 3, span * span * LANES), f32)
    sums = np.empty(PER_SIZE * LANES, f32)
    before, after = images.reshape(count, channels, -1), filtered.reshape(count, channels, -1)
    rows, columns = np.empty(span, np.uint64), np.empty(span, np.uint64)
    for first in range(0, total, LANES):
        lanes = min(LANES, total - first)
        for lane in range(lanes):
            n, place = divmod(first + lane, down * across)
            _positions(place // across, side, height, rows)
            _positions(place % across, side, width, columns)
            for c in range(channels):
                _gather(before[n, c], after[n, c], rows, columns, width, residual[c, lane:])
        _to_views(residual, pyramid[0])
        for size in range(SIZES):
            if size:
                for v in range(channels):
                    _halve(pyramid[size - 1, v], span >> size - 1, pyramid[size, v])
            _sum_size(pyramid[size], channels, side >> size, 4 >> size, sums)
            for lane in range(lanes):
                for i in range(PER_SIZE):
                    out[first + lane, at(size * PER_SIZE + i)] = np.int8(sums[at(i * LANES + lane)])
    return out.reshape(count, down * across, -1)


@kernel
def _positions(number: int, side: int, length: int, out: Flat) -> None:
    """Where a region and a margin of four lie along one axis, mirrored at the image's edge."""
    start = max(min(number * side, length - side), 0) - 4
    for i in range(len(out)):
        folded = (start + i) % (2 * length)
        out[i] = min(folded, 2 * length - 1 - folded)


@kernel
def _gather(before: Flat, after: Flat, rows: Flat, columns: Flat, width: int, lane: Flat) -> None:
    for y in range(len(rows)):
        row, target = rows[y] * at(width), y * len(columns)
        for x in range(len(columns)):
            lane[at((target + x) * LANES)] = np.int16(before[row + columns[x]]) - np.int16(after[row + columns[x]])


@kernel
def _to_views(residual: Flat, views: Flat) -> None:
    if len(residual) == 1:
        for i in range(residual.shape[1]):
            views[0, i] = residual[0, i]
        return
    red, green, blue = residual[0], residual[1], residual[2]
    for v in range(3):
        view, (r, g, b) = views[v], VIEWS[v]
        for i in range(len(red)):
            view[i] = r * f32(red[i]) + g * f32(green[i]) + b * f32(blue[i])


@kernel
def _halve(view: Flat, span: int, out: Flat) -> None:
    for y in range(span // 2):
        for x in range(span // 2):
            top, target = 2 * (y * span + x) * LANES, (y * (span // 2) + x) * LANES
            bottom = top + span * LANES
            for i in range(LANES):
                upper = view[at(top + i)] + view[at(top + LANES + i)]
                out[at(target + i)] = (upper + view[at(bottom + i)] + view[at(bottom + LANES + i)]) * f32(0.25)


@kernel
def _sum_size(views: Flat, channels: int, side: int, margin: int, sums: Flat) -> None:
    """One size's features. At full size every other row and column is enough, since the patterns overlap."""
    step, window, span = 2 if margin == 4 else 1, min(side, 4), side + 2 * margin
    responses, products = np.zeros(3 * 8 * LANES, f32), np.empty(RANGES * SPREADS * LANES, f32)
    sums[:] = 0
    for top in range(0, side, window):
        for left in range(0, side, window):
            products[:] = 0
            for y in range(top, top + window, step):
                for x in range(left, left + window, step):
                    corner = ((y + margin - 1) * span + x + margin - 1) * LANES
                    for v in range(channels):
                        _respond(views, v, corner, span * LANES, responses)
                        _add_capped(responses, v, sums)
                    _add_products(responses, products)
            _add_spreads(products, f32((step / window) ** 2), sums)
    per_place, per_window = f32((step / side) ** 2), f32(SCALE / 2 * (window / side) ** 2)
    for i in range(3 * CAPPED * LANES):
        sums[i] = np.rint(_log(sums[i] * per_place + f32(CAP_FLOOR)) * f32(SCALE))
    for i in range(3 * CAPPED * LANES, len(sums)):
        sums[at(i)] = np.rint(sums[at(i)] * per_window)


@inlined
def _taps(a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
    ends, twice = a + c, b + b
    return (ends + twice) * SMOOTH, (a - c) * SLOPE, (ends - twice) * CURVE


@inlined
def _respond(views: Flat, v: int, corner: int, stride: int, out: Flat) -> None:
    """The patterns, down then across, without the one that is smooth both ways."""
    for i in range(LANES):
        a, b, c = corner + i, corner + stride + i, corner + 2 * stride + i
        left = _taps(views[v, at(a)], views[v, at(b)], views[v, at(c)])
        middle = _taps(views[v, at(a + LANES)], views[v, at(b + LANES)], views[v, at(c + LANES)])
        right = _taps(views[v, at(a + 2 * LANES)], views[v, at(b + 2 * LANES)], views[v, at(c + 2 * LANES)])
        smooth, slope = _taps(left[0], middle[0], right[0]), _taps(left[1], middle[1], right[1])
        curve, n = _taps(left[2], middle[2], right[2]), v * 8 * LANES + i
        out[at(n)], out[at(n + LANES)] = smooth[1], slope[0]
        out[at(n + 2 * LANES)], out[at(n + 3 * LANES)], out[at(n + 4 * LANES)] = smooth[2], curve[0], slope[1]
        out[at(n + 5 * LANES)], out[at(n + 6 * LANES)], out[at(n + 7 * LANES)] = slope[2], curve[1], curve[2]


@inlined
def _add_capped(responses: Flat, v: int, sums: Flat) -> None:
    """A pattern and its transpose share a band."""
    for k in range(len(CAPS)):
        cap, source, target = f32(CAPS[k]), v * 8 * LANES, (v * CAPPED + k * BANDS) * LANES
        for i in range(LANES):
            n, m = source + i, target + i
            sums[at(m)] += (_capped(responses, n, 0, cap) + _capped(responses, n, 1, cap)) * f32(0.5)
            sums[at(m + LANES)] += (_capped(responses, n, 2, cap) + _capped(responses, n, 3, cap)) * f32(0.5)
            sums[at(m + 2 * LANES)] += _capped(responses, n, 4, cap)
            sums[at(m + 3 * LANES)] += (_capped(responses, n, 5, cap) + _capped(responses, n, 6, cap)) * f32(0.5)
            sums[at(m + 4 * LANES)] += _capped(responses, n, 7, cap)


@inlined
def _capped(responses: Flat, n: int, pattern: int, cap: Any) -> Any:
    return min(abs(responses[at(n + pattern * LANES)]), cap)


@inlined
def _add_products(responses: Flat, products: Flat) -> None:
    """Of each pair of views, by range of frequency."""
    for pattern in range(8):
        target = RANGE_OF_PATTERN[pattern] * SPREADS * LANES
        for i in range(LANES):
            n, m = pattern * LANES + i, target + i
            a, b, c = responses[at(n)], responses[at(n + 8 * LANES)], responses[at(n + 16 * LANES)]
            products[at(m)] += a * a
            products[at(m + LANES)] += b * b
            products[at(m + 2 * LANES)] += c * c
            products[at(m + 3 * LANES)] += a * b
            products[at(m + 4 * LANES)] += a * c
            products[at(m + 5 * LANES)] += b * c


@inlined
def _add_spreads(products: Flat, share: Any, sums: Flat) -> None:
    floor = f32(VARIANCE_FLOOR)
    for band in range(RANGES):
        for i in range(LANES):
            n = band * SPREADS * LANES + i
            aa, bb = products[at(n)] * share + floor, products[at(n + LANES)] * share + floor
            cc, ab = products[at(n + 2 * LANES)] * share + floor, products[at(n + 3 * LANES)] * share
            ac, bc = products[at(n + 4 * LANES)] * share, products[at(n + 5 * LANES)] * share
            b_left, c_left, shared = max(bb - ab * ab / aa, floor), max(cc - ac * ac / aa, floor), bc - ab * ac / aa
            m = 3 * CAPPED * LANES + n
            sums[at(m)] += _log(aa)
            sums[at(m + LANES)] += _log(bb)
            sums[at(m + 2 * LANES)] += _log(cc)
            sums[at(m + 3 * LANES)] += _log(b_left)
            sums[at(m + 4 * LANES)] += _log(c_left)
            sums[at(m + 5 * LANES)] += _log(max(c_left - shared * shared / b_left, floor))


@inlined
def _log(value: Any) -> Any:
    """To within 0.006, from a float's own bits. Unlike `log`, it vectorises and is the same on every system."""
    bits = f32(value).view(np.int32)
    fraction = f32(np.int32(bits & 0x7FFFFF)) * f32(2.0**-23)
    return (f32(bits) * f32(2.0**-23) - f32(127) + f32(0.3466) * fraction * (f32(1) - fraction)) * f32(math.log(2))
