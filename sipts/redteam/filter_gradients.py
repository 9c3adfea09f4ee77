"""Gradients through any sequence of filters, by a stand-in: BPDA (Athalye, Carlini and Wagner, 2018).

The usual stand-in for a filter's gradient is the identity, under which a residual has no gradient at all. So each
sequence is probed with noise, and the linear kernel that best explains its response stands in for it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sipts import sequences
from sipts.differentiable import add_up_windows, with_backward
from sipts.kernels import Planes

RADIUS = 3
PROBE = 3
"""The most grey levels that the probing noise adds or takes away."""

PROBED_PIXELS = 16_384
PROBED_SIDE = 64
PIXELS_AT_ONCE = 4096
"""Going backward takes 147 values for each pixel, which should stay in the cache."""


def as_planes(images: Tensor) -> Planes:
    """N×C×H×W grey levels as the real kernels take them."""
    return images.detach().round().clamp_(0, 255).to(torch.uint8).contiguous().numpy()


class DifferentiableSequences:
    """The real sequences going forward, and going backward the stand-ins that suit images near these."""

    def __init__(self, wanted: Sequence[str], images: Planes) -> None:
        self._steps = [sequences.parse(sequence) for sequence in wanted]
        self._kernels = _fit_kernels(self._steps, images)

    def __call__(self, images: Tensor) -> Tensor:
        """Each sequence's result, as sequences×N×C×H×W."""
        planes, padded = as_planes(images), _mirrored(images, self._kernels.shape[-1] // 2)
        filtered = torch.from_numpy(np.stack([sequences.apply(steps, planes) for steps in self._steps]))
        weights, (channels, *size) = self._kernels.flatten(0, 1).flatten(1).T, padded.shape[1:]

        def to_padded(gradient: Tensor) -> Tensor:
            count, (height, width) = gradient.shape[1], gradient.shape[3:]
            squares = weights @ gradient.transpose(1, 2).reshape(weights.shape[1], -1)
            squares = squares.view(channels, -1, count, height, width).movedim(0, 2)
            return add_up_windows(squares, (count, channels, *size))

        def backward(gradient: Tensor) -> Tensor:
            return torch.cat([to_padded(part) for part in gradient.split(-(-PIXELS_AT_ONCE // planes[0, 0].size), 1)])

        return with_backward(filtered.float(), backward, padded)


def _fit_kernels(wanted: Sequence[sequences.Steps], images: Planes) -> Tensor:
    """For each sequence, the C×C×K×K convolution that is nearest to its Jacobian around these images."""
    images = images[..., :PROBED_SIDE, :PROBED_SIDE]
    channels, height, width = images.shape[1:]
    images = np.resize(images, (-(-PROBED_PIXELS // (height * width)), channels, height, width))
    noise = np.random.default_rng(0).integers(-PROBE, PROBE + 1, images.shape)
    probed = (images + noise).clip(0, 255).astype(np.uint8)

    def change(steps: sequences.Steps) -> Tensor:
        before, after = (torch.tensor(sequences.apply(steps, x)) for x in (images, probed))
        return after.float() - before.float()

    radius = min(RADIUS, height - 1, width - 1)
    side = 2 * radius + 1
    causes = functional.unfold(_mirrored(change(()), radius), side).transpose(0, 1).flatten(1)
    effects = torch.cat([change(steps) for steps in wanted], 1).transpose(0, 1).flatten(1)
    weights = torch.linalg.solve(causes @ causes.T + torch.eye(len(causes)), causes @ effects.T)
    return weights.T.reshape(len(wanted), channels, channels, side, side)


def _mirrored(images: Tensor, radius: int) -> Tensor:
    return functional.pad(images, (radius,) * 4, "reflect")
