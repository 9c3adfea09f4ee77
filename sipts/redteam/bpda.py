"""Backward-pass differentiable approximation (Athalye, Carlini and Wagner, 2018), for any sequence of filters.

The usual stand-in for a filter's gradient is the identity, under which a residual has no gradient at all. So each
sequence is probed with noise, and the linear kernel that best explains its response stands in for it.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sipts import sequences
from sipts.kernels import Planes

RADIUS = 3
PROBE = 3
"""The most grey levels that the probing noise adds or takes away."""

PROBED_PIXELS = 16_384
PROBED_SIDE = 64


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    """`value` going forward, and `stand_in` going backward."""
    return value + (stand_in - stand_in.detach())


def as_planes(images: Tensor) -> Planes:
    """N×C×H×W grey levels as the real kernels take them."""
    return images.detach().round().clamp(0, 255).to(torch.uint8).contiguous().numpy()


def fit_kernels(wanted: Sequence[str], images: Planes) -> Tensor:
    """For each sequence, the C×C×K×K convolution that is nearest to its Jacobian around these images."""
    images = images[..., :PROBED_SIDE, :PROBED_SIDE]
    channels, height, width = images.shape[1:]
    images = np.resize(images, (-(-PROBED_PIXELS // (height * width)), channels, height, width))
    noise = np.random.default_rng(0).integers(-PROBE, PROBE + 1, images.shape)
    probed = (images + noise).clip(0, 255).astype(np.uint8)

    def change(sequence: str) -> Tensor:
        before, after = (torch.tensor(sequences.apply(sequences.parse(sequence), x)) for x in (images, probed))
        return after.float() - before.float()

    radius = min(RADIUS, height - 1, width - 1)
    side = 2 * radius + 1
    causes = functional.unfold(_mirrored(change(sequences.NOTHING), radius), side).transpose(0, 1).flatten(1)
    effects = torch.cat([change(sequence) for sequence in wanted], 1).transpose(0, 1).flatten(1)
    weights = torch.linalg.solve(causes @ causes.T + torch.eye(len(causes)), causes @ effects.T)
    return weights.T.reshape(len(wanted), channels, channels, side, side)


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """Each sequence's linear stand-in on each image, as N×sequences×C×H×W."""
    flat = functional.conv2d(_mirrored(images, kernels.shape[-1] // 2), kernels.flatten(0, 1))
    return flat.unflatten(1, kernels.shape[:2])


def _mirrored(images: Tensor, radius: int) -> Tensor:
    return functional.pad(images, (radius,) * 4, "reflect")
