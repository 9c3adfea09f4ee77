"""Gradients for the `residual` method: its texture features with soft caps, gates and tails, and its linear rule.

The backward pass is compiled, since autograd would keep dozens of planes for each view of each member's residual.
The roughness of the image's histogram has no useful gradient, and gets none.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sipts.features import texture
from sipts.kernels import Flat, kernel
from sipts.rules.linear import ONE, LinearRule
from sipts.tuning import ALARM

f32 = np.float32

TAPS = np.array([texture.SMOOTH, texture.SLOPE, texture.CURVE], f32)
BAND_OF = np.array(texture.BAND_OF).ravel()
CAPS = np.outer(texture.UNIT, texture.CAPS).astype(f32)
GATES = np.array(texture.GATES, f32)
ACTIVITY = np.array([6 / unit for unit in texture.UNIT], f32)
TAILS = np.array(texture.TAILS, f32)


def score(rule: LinearRule, residual: Tensor, real: Tensor) -> Tensor:
    """The rule's score by image and attack, given the residual and its real features."""
    weights = torch.from_numpy(np.array(rule.weights, np.float64) / ONE).float()
    features, (ceiling, gain) = _Features.apply(residual, real), torch.tensor(rule.ceiling, dtype=torch.float32).T
    lines = torch.einsum("nf,aghf->nagh", features, weights[..., 1:]) + weights[..., 0]
    odds = lines.amin(-1).amax(-1)
    alarm = ((features - ceiling).relu() @ gain / ONE - ALARM)[:, None]
    # The alarm's cap is left out of the gradient, so that an image beyond it is still led back.
    return torch.where(alarm > 0, torch.maximum(odds, alarm - (alarm - ALARM).relu().detach()), odds)


class _Features(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, residual: Tensor, real: Tensor) -> Tensor:
        context.save_for_backward(residual, real)
        return real.clone()

    @staticmethod
    def backward(context: Any, by_feature: Tensor) -> tuple[Tensor, None]:
        residual, real = context.saved_tensors
        count, channels, height, width = residual.shape
        views, patterns = 4 if channels == 3 else 1, max((height - 2) * (width - 2), 1)
        by_mean = (by_feature * texture.SCALE * torch.exp(-real / texture.SCALE)).numpy()
        bands, quiet, tails, _ = np.split(
            by_mean, [views * texture.BANDS, views * texture.BANDS + texture.QUIET, -1], 1
        )
        gradient = _backward(
            residual.detach().contiguous().numpy().reshape(count, channels, -1),
            width,
            bands.reshape(count, views, *CAPS.shape) / patterns,
            quiet.reshape(count, len(GATES), -1) / (patterns * channels),
            tails.reshape(count, -1, len(TAILS), 2) / (height * width),
            # Passed in, because a cached kernel would not notice a change to another module's constants.
            (TAPS, BAND_OF, CAPS, GATES * channels, ACTIVITY, TAILS),
        )
        return torch.from_numpy(gradient).view_as(residual), None


@kernel
def _backward(residual: Flat, width: int, bands: Flat, quiet: Flat, tails: Flat, constants: tuple[Flat, ...]) -> Flat:
    """Planes are flat, and the views are those of `texture`: green, then each channel minus the next."""
    taps, band_of, caps, gates, activity, limits = constants
    count, channels, size = residual.shape
    views, places = bands.shape[1], max(size - 2 * width - 2, 0)
    inside = (np.arange(places) % width < width - 2).astype(f32)
    responses, out = np.empty((views, len(band_of), places), f32), np.zeros_like(residual)
    for n in range(count):
        by_view, pooled = np.zeros((views, size), f32), np.zeros((len(caps), places), f32)
        for v in range(views):
            view = residual[n, v - 1] - residual[n, v % 3] if v else residual[n, channels // 2]
            _add_tails(view, limits, tails[n, min(v, 1)], by_view[v])
            _respond(view, width, taps, responses[v])
        first_pooled = min(views - 1, 1)
        for v, pattern in np.ndindex(views - first_pooled, len(band_of)):
            _pool(responses[first_pooled + v, pattern], caps[band_of[pattern], -1], pooled[band_of[pattern]])
        by_pooled = _quiet_slopes(pooled, gates, activity, quiet[n])
        for v in range(views):
            for pattern, band in enumerate(band_of):
                extra = by_pooled[band] if v >= first_pooled else np.zeros(places, f32)
                _to_slopes(responses[v, pattern], caps[band], bands[n, v, band], extra, inside)
            _spread(responses[v], width, taps, by_view[v])
            _add(out[n, v - 1 if v else channels // 2], by_view[v], f32(1))
            _add(out[n, v % channels], by_view[v], f32(-1 if v else 0))
    return out


@kernel
def _add_tails(view: Flat, limits: Flat, weights: Flat, gradient: Flat) -> None:
    """Counting the values beyond a limit is a step, whose slope becomes a triangle that widens with the limit."""
    for t in range(len(limits)):
        edge, steep = limits[t] + f32(0.5), f32(1) / (f32(1.5) + limits[t] / f32(2))
        above, below = weights[t, 0] * steep, weights[t, 1] * steep
        for i in range(len(view)):
            high, low = _unit(f32(1) - abs(view[i] - edge) * steep), _unit(f32(1) - abs(view[i] + edge) * steep)
            gradient[i] += above * high - below * low


@kernel
def _quiet_slopes(pooled: Flat, gates: Flat, activity: Flat, weights: Flat) -> Flat:
    """A larger band adds to a quiet place's sum, and also brings the place nearer to a gate that shuts it out."""
    slopes, busy = np.zeros_like(pooled), np.zeros(pooled.shape[1], f32)
    for band in range(len(pooled)):
        _add(busy, pooled[band], activity[band])
    for g in range(len(gates)):
        worth, ajar, steep = np.zeros_like(busy), np.empty_like(busy), f32(3) / gates[g]
        for band in range(len(pooled)):
            _add(worth, pooled[band], weights[g, band])
        for i in range(len(busy)):
            beyond = (busy[i] - gates[g]) * steep
            ajar[i] = _unit(f32(0.5) - beyond)
            worth[i] *= steep * _unit(f32(1) - abs(beyond))
        for band in range(len(pooled)):
            _add(slopes[band], ajar, weights[g, band])
            _add(slopes[band], worth, -activity[band])
    return slopes


@kernel
def _to_slopes(response: Flat, caps: Flat, weights: Flat, extra: Flat, inside: Flat) -> None:
    """In place. A capped magnitude's slope fades out around its cap, so that values just beyond still feel a pull."""
    (low, middle, high), (a, b, c) = weights, f32(1) / caps
    for i in range(len(response)):
        size = abs(response[i])
        slope = low * _unit(f32(1.5) - size * a) + middle * _unit(f32(1.5) - size * b)
        slope += (high + extra[i]) * _unit(f32(1.5) - size * c)
        response[i] = slope * inside[i] * min(max(response[i] * a * f32(2), f32(-1)), f32(1))


@kernel
def _respond(view: Flat, width: int, taps: Flat, responses: Flat) -> None:
    """The nine patterns' responses: each set of taps down, then each across."""
    places = responses.shape[1]
    for p in range(3 if places else 0):
        down = np.zeros(places + 2, f32)
        for tap in range(3):
            _add(down, view[tap * width :], taps[p, tap])
        for q in range(3):
            response, (a, b, c) = responses[3 * p + q], taps[q]
            for i in range(places):
                response[i] = a * down[i] + b * down[i + 1] + c * down[i + 2]


@kernel
def _spread(slopes: Flat, width: int, taps: Flat, gradient: Flat) -> None:
    """The transpose of `_respond`."""
    places = slopes.shape[1]
    for p in range(3 if places else 0):
        down = np.zeros(places + 2, f32)
        for q, tap in np.ndindex(3, 3):
            _add(down[tap : tap + places], slopes[3 * p + q], taps[q, tap])
        for tap in range(3):
            _add(gradient[tap * width : tap * width + len(down)], down, taps[p, tap])


@kernel
def _pool(response: Flat, cap: Any, pooled: Flat) -> None:
    for i in range(len(pooled)):
        pooled[i] += min(abs(response[i]), cap)


@kernel
def _add(out: Flat, values: Flat, weight: Any) -> None:
    for i in range(len(out)):
        out[i] += weight * values[i]


@kernel
def _unit(x: Any) -> Any:
    return min(max(x, f32(0)), f32(1))
