"""What a residual's texture looks like, in about 120 numbers.

The residual is viewed as green and as the three differences between channels, or as its one grey plane. Each view
gives statistics that are all per pixel, so that they compare across image sizes:

- **Capped band means.** Nine 3×3 patterns split the view by direction and frequency; a pattern and its transpose
  are pooled. Each band's magnitude is averaged under three caps. The low caps ignore edges and measure the noise
  floor, which a dense attack raises, and their ratios tell even noise from patchy natural detail.
- **Quiet band means.** The same bands, summed over the colour views, count only where their total is under each of
  three gates. An attack leaves few quiet places, and changes what is left in them.
- **Tails.** The share of values beyond ± each threshold, which catches an attack on a few pixels. The three
  differences between channels are pooled.

One more number is the roughness of the image's own histogram. A change of brightness leaves gaps and spikes in it,
which tell its rounding errors from an attack's noise.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.differentiable import SoftTable, Tensor, cat, floor, mix, stack, windows, with_gradient_of
from sipts.features.feature_set import Block, feature_set
from sipts.features.histogram import TABLES, count_values
from sipts.kernels import Flat, Planes, kernel
from sipts.narrow_integers import dot16

f32 = np.float32
Triple = tuple[Any, Any, Any]

SMOOTH, SLOPE, CURVE = (1, 2, 1), (1, 0, -1), (1, -2, 1)
CAPS = (1, 4, 16)
TAILS = (0, 3, 10, 24, 48, 96, 160)
BANDS = 6 * len(CAPS)
PER_VIEW = BANDS + 2 * len(TAILS)
BAND_OF = ((0, 1, 2), (1, 3, 4), (2, 4, 5))  # by the pattern down, then across: smooth, slope, curve
UNIT = (6, 3, 6, 2, 3, 6)  # each band's response to noise of one grey level
GATES = (80, 126, 260)  # for each view: 1.5, 2.3 and 4.8 grey levels in every pattern
QUIET = 6 * len(GATES)
CHUNK = 640  # so many values under the highest cap fit a 16-bit sum
FLOOR = np.array([0.2 * UNIT[band] * np.sum(np.equal(BAND_OF, band)) for band in range(6) for _ in CAPS])
QUIET_FLOOR = FLOOR[:: len(CAPS)] / 15
TAIL_FLOOR = 2e-4
SCALE = 1024


def blocks(channels: int) -> tuple[Block, ...]:
    """Tails count rare events, so they are noisy."""
    views, steady, noisy = 1 if channels == 1 else 4, 3e-5 * SCALE**2, 0.05 * SCALE**2
    return (
        Block("capped bands", views * BANDS, steady),
        Block("quiet bands", QUIET, steady),
        Block("tails", min(views, 2) * 2 * len(TAILS), noisy),
        Block("roughness", 1, noisy),
    )


# The statement measures each response in sixths of its band's unit, so that all have the same caps.
IN_SIXTHS = 6 / np.take(UNIT, np.ravel(BAND_OF))
PATTERNS = np.kron([SMOOTH, SLOPE, CURVE], [SMOOTH, SLOPE, CURVE]) * IN_SIXTHS[:, None]
INTO_BANDS = np.eye(len(UNIT))[:, np.ravel(BAND_OF)] / IN_SIXTHS
CAPS_IN_SIXTHS = [6 * cap for cap in CAPS]
UNDER_EACH_CAP = SoftTable(lambda value: np.minimum(abs(value), CAPS_IN_SIXTHS), CAPS_IN_SIXTHS[-1], blur=18)
UNDER_HIGHEST_CAP = SoftTable(lambda value: np.minimum(abs(value), CAPS_IN_SIXTHS[-1]), CAPS_IN_SIXTHS[-1], blur=18)
IN_EACH_TAIL = SoftTable(
    lambda value: np.hstack([sign * value > t for t in TAILS for sign in (1, -1)]), reach=TAILS[-1]
)


def statement(images: Tensor, filtered: Tensor) -> Tensor:
    channels, height, width = images.shape[1:]
    green, residual = slice(channels // 2, channels // 2 + 1), images - filtered
    capped, tails = [], []
    for views in [residual[:, green], residual - residual.roll(-1, 1)] if channels == 3 else [residual]:
        responses = mix(PATTERNS, windows(views, 3)).flatten(3)  # By pattern, image, view and place.
        places = max(responses.shape[3], 1)
        sums = mix(INTO_BANDS, UNDER_EACH_CAP.total(responses)).movedim(0, 2).flatten(2)
        capped.append(sums / places + sums.new_tensor(FLOOR))
        tails.append((IN_EACH_TAIL.total(views.flatten(2)) / (height * width) + TAIL_FLOOR).sum(1))
    quiet = _stated_quiet(responses) / (places * channels) + images.new_tensor(QUIET_FLOOR)  # Of the last views.
    roughness = _stated_roughness(images[:, green].detach())  # Its slope would be noise.
    return SCALE * cat([part.flatten(1) for part in (*capped, quiet, *tails, roughness)], 1).log()


def _stated_quiet(responses: Tensor) -> Tensor:
    """Sums by image, gate and band."""
    sizes, views = UNDER_HIGHEST_CAP.at(responses).sum(2), responses.shape[2]
    activity, bands = sizes.sum(0), mix(INTO_BANDS, sizes)
    is_quiet = stack([_below(gate * views).at(activity) for gate in GATES], 1)
    return is_quiet @ with_gradient_of(bands, bands.detach().clamp(max=255)).permute(1, 2, 0)


def _stated_roughness(green: Tensor) -> Tensor:
    counts = stack([plane.bincount(minlength=256) for plane in green.flatten(1).long()], 0)[:, 1:-1].to(green.dtype)
    sides, twice = counts[:, :-2] + counts[:, 2:], 2 * counts[:, 1:-1]
    ratios = ((sides - twice) ** 2 / (sides + 2 * twice + 1)).clamp(max=1e5)
    return (floor(16 * ratios).sum(1, keepdim=True) + 64) / (252 * 16)


@functools.cache
def _below(gate: int) -> SoftTable:
    return SoftTable(lambda activity: activity < gate, reach=gate)


@feature_set(version=1, blocks=blocks, statement=statement)
@kernel
def texture(images: Planes, filtered: Planes) -> NDArray[np.int16]:
    """Logarithms of the statistics, in fixed point so that sums over images are exact in any order.

    A row holds each view's bands, the quiet bands, green's tails, those of the colour views, and the roughness.
    """
    height, width = images.shape[2:]
    per_pattern, per_pixel = 1 / max((height - 2) * (width - 2), 1), 1 / (height * width)
    (sums, quiet), roughness = _sums(images, filtered), _roughness(images)
    views = sums.shape[1]
    per_view = per_pattern / max(views - 1, 1)
    means = np.zeros((len(images), views * BANDS + QUIET + min(views, 2) * 2 * len(TAILS) + 1), f32)
    for n in range(len(images)):
        for v in range(views):
            tails = views * BANDS + QUIET + min(v, 1) * 2 * len(TAILS)
            for i in range(BANDS):
                means[n, np.uint64(v * BANDS + i)] = sums[n, v, i] * per_pattern + FLOOR[i]
            for i in range(2 * len(TAILS)):
                means[n, np.uint64(tails + i)] += sums[n, v, BANDS + i] * per_pixel + TAIL_FLOOR
        for i in range(QUIET):
            means[n, np.uint64(views * BANDS + i)] = quiet[n, i] * per_view + QUIET_FLOOR[i % 6]
        means[n, -1] = roughness[n]
    return _logarithms(means.reshape(-1)).reshape(means.shape)


@kernel
def _logarithms(values: Flat) -> Flat:
    """SCALE · ln(x), by a series on the mantissa. Unlike `log`, it vectorises and is the same on every system."""
    out, bits = np.empty(len(values), np.int16), values.view(np.int32)
    for i in range(len(values)):
        mantissa = np.int32(bits[i] & 0x7FFFFF | 0x3F800000).view(f32)
        t = (mantissa - f32(1)) / (mantissa + f32(1))
        series = t * (f32(2) + t * t * (f32(2 / 3) + t * t * (f32(2 / 5) + t * t * f32(2 / 7))))
        log = series + f32(np.int32((bits[i] >> 23) - 127)) * f32(np.log(2))
        out[i] = np.int32(np.rint(log * f32(SCALE)))
    return out


@kernel
def _roughness(images: Planes) -> Flat:
    """The mean squared second difference of green's histogram, over what chance alone would give."""
    out, tables = np.empty(len(images)), np.empty((TABLES, 256), np.uint32)
    counts = np.empty(256, f32)
    for n in range(len(images)):
        tables[:] = 0
        count_values(images[n, images.shape[1] // 2].reshape(-1), tables)
        for i in range(256):
            counts[i] = np.int32(tables[0, i] + tables[1, i] + tables[2, i] + tables[3, i])
        total = np.int32(64)
        for i in range(252):  # Levels 0 and 255 are left out: they collect whatever was clipped.
            sides, twice = counts[i + 1] + counts[i + 3], counts[i + 2] + counts[i + 2]
            ratio = (sides - twice) * (sides - twice) / (sides + twice + twice + f32(1))
            total = np.int32(total + np.int32(min(ratio, f32(1e5)) * f32(16)))
        out[n] = total / (252 * 16)
    return out


@kernel
def _sums(images: Planes, filtered: Planes) -> tuple[Flat, Flat]:
    """Works down each flat plane in strips of whole rows, two of which overlap the next strip."""
    count, channels, height, width = images.shape
    before, after = images.reshape(count, channels, -1), filtered.reshape(count, channels, -1)
    rows = min(max(4096 // width, 8), height)
    room = (rows + 2) * width + 128
    residual, view = np.zeros((channels, room), np.int16), np.zeros(room, np.int16)
    down, pooled = np.zeros((3, room), np.int16), np.zeros((6, room), np.int16)
    inside = np.zeros(room, np.int16)  # all bits set where a 3×3 pattern stays within its rows and the strip
    masked = -1
    sums = np.zeros((count, 4 if channels == 3 else 1, PER_VIEW), np.int64)
    quiet = np.zeros((count, QUIET), np.int64)
    for n in range(count):
        for top in range(0, height, rows):
            start, size = top * width, (min(top + rows + 2, height) - top) * width
            patterns = max(size - 2 * width, 0)
            if patterns != masked:
                masked = patterns
                for i in range(room):
                    inside[i] = -(i < patterns and i % width < width - 2)
            for c in range(channels):
                _subtract(before[n, c, start : start + size], after[n, c, start:], residual[c])
            padded = -(-patterns // 64) * 64
            for v in range(sums.shape[1]):
                if v <= 1:
                    pooled[:, :padded] = 0
                if v:
                    _subtract(residual[v - 1, :size], residual[v % 3], view)
                values = view if v else residual[channels // 2]
                _count_tails(values[: min(rows * width, size)], sums[n, v, BANDS:])
                _sum_bands(values, width, padded, inside, down, pooled, sums[n, v])
            _sum_quiet(pooled, padded, channels, down[0], quiet[n])
    return sums, quiet


@kernel
def _subtract(a: Flat, b: Flat, out: Flat) -> None:
    for i in range(len(a)):
        out[i] = np.int16(a[i]) - np.int16(b[i])


@kernel
def _count_tails(values: Flat, out: Flat) -> None:
    for start in range(0, len(values), 32768):
        chunk = values[start : start + 32768]
        for t in range(len(TAILS)):
            limit, above, below = np.int16(TAILS[t]), np.uint16(0), np.uint16(0)
            for i in range(len(chunk)):
                above, below = np.uint16(above + (chunk[i] > limit)), np.uint16(below + (chunk[i] < np.int16(-limit)))
            out[2 * t] += above
            out[2 * t + 1] += below
            if above + below == 0:
                break


@kernel
def _add_capped(sums: Triple, response: Any, inside: Any, unit: int) -> tuple[Triple, Any]:
    """The sums under each cap with this response added, and its magnitude under the highest."""
    size = min(np.int16(abs(response) & inside), np.int16(unit * CAPS[2]))
    low, middle = min(size, np.int16(unit * CAPS[0])), min(size, np.int16(unit * CAPS[1]))
    return (np.uint16(sums[0] + low), np.uint16(sums[1] + middle), np.uint16(sums[2] + size)), size


@kernel
def _sum_bands(values: Flat, width: int, size: int, inside: Flat, down: Flat, pooled: Flat, out: Flat) -> None:
    """Adds each band's capped sums to `out`, and its magnitudes to `pooled`."""
    top, middle, bottom = values, values[width:], values[2 * width :]
    for i in range(size + 32):
        column = top[i], middle[i], bottom[i]
        down[0, i], down[1, i], down[2, i] = dot16(SMOOTH, column), dot16(SLOPE, column), dot16(CURVE, column)
    for pattern in range(3):
        a, b, c = BAND_OF[pattern]
        units = UNIT[a], UNIT[b], UNIT[c]
        for start in range(0, size, CHUNK):
            line, mask = down[pattern, start:], inside[start:]
            smooths, slopes, curves = pooled[a, start:], pooled[b, start:], pooled[c, start:]
            smooth = slope = curve = (np.uint16(0), np.uint16(0), np.uint16(0))
            for i in range(min(CHUNK, size - start)):
                row = line[i], line[i + 1], line[i + 2]
                smooth, first = _add_capped(smooth, dot16(SMOOTH, row), mask[i], units[0])
                slope, second = _add_capped(slope, dot16(SLOPE, row), mask[i], units[1])
                curve, third = _add_capped(curve, dot16(CURVE, row), mask[i], units[2])
                smooths[i] += first
                slopes[i] += second
                curves[i] += third
            for k in range(3):
                out[3 * a + k] += smooth[k]
                out[3 * b + k] += slope[k]
                out[3 * c + k] += curve[k]


@kernel
def _sum_quiet(pooled: Flat, size: int, views: int, activity: Flat, out: Flat) -> None:
    """Activity is the bands' total in sixths of their units. Bands count up to 255, so 256 fit a 16-bit sum."""
    for i in range(size):
        bands = pooled[0, i], pooled[1, i], pooled[2, i], pooled[3, i], pooled[4, i], pooled[5, i]
        activity[i] = dot16((1, 2, 1, 3, 2, 1), bands)
    gates = np.int16(GATES[0] * views), np.int16(GATES[1] * views), np.int16(GATES[2] * views)
    for start in range(0, size, 256):
        busy = activity[start : min(start + 256, size)]
        for band in range(6):
            values = pooled[band, start:]
            low = middle = high = np.uint16(0)
            for i in range(len(busy)):
                value = min(values[i], np.int16(255))
                low = np.uint16(dot16((1, value), (low, busy[i] < gates[0])))
                middle = np.uint16(dot16((1, value), (middle, busy[i] < gates[1])))
                high = np.uint16(dot16((1, value), (high, busy[i] < gates[2])))
            out[band] += low
            out[band + 6] += middle
            out[band + 12] += high
