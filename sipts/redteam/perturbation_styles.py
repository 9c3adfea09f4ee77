"""Kinds of perturbation that a detector may overlook. An attack tries them in turn, since none wins everywhere."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sipts.filters.coarse import jpeg
from sipts.images.processing import brighten
from sipts.kernels import Planes

BUSY = 4
"""The local contrast, in grey levels, at which a place gets half of the full step."""


@dataclass(frozen=True)
class PerturbationStyle:
    shape: Callable[[Tensor, Tensor], Tensor]
    """Given a gradient and the clean images, the direction to follow in its place."""
    disguise: Callable[[Planes], Planes] = np.asarray
    """Harmless processing that ends every step. Gradients pass through it unchanged."""


def _anywhere(gradient: Tensor, clean: Tensor) -> Tensor:
    return gradient


def _in_busy_places(gradient: Tensor, clean: Tensor) -> Tensor:
    contrast = _soften((clean - _soften(clean)).square().mean(1, keepdim=True)).sqrt()
    return gradient * (contrast + 0.01) / (contrast + BUSY)


def _luminance_only(gradient: Tensor, clean: Tensor) -> Tensor:
    return gradient.mean(1, keepdim=True).expand_as(gradient)


def _smooth(gradient: Tensor, clean: Tensor) -> Tensor:
    return _soften(_soften(gradient))


def _unsaturated(gradient: Tensor, clean: Tensor) -> Tensor:
    return gradient * ((clean > 0) & (clean < 255))


def _soften(images: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(images, (1,) * 4, "replicate")
    down = padded[..., :-2, :] + 2 * padded[..., 1:-1, :] + padded[..., 2:, :]
    return (down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]) / 16


def _as_if_brightened(images: Planes) -> Planes:
    """Leaves the gaps in the histogram that a change of brightness would, and moves no pixel by more than a level."""
    return brighten(brighten(images, 1 / 1.15), 1.15)


STYLES = (
    PerturbationStyle(_in_busy_places),
    PerturbationStyle(_anywhere),
    PerturbationStyle(_unsaturated, _as_if_brightened),
    PerturbationStyle(_luminance_only),
    PerturbationStyle(_unsaturated),
    PerturbationStyle(_smooth),
    PerturbationStyle(_anywhere, lambda images: jpeg(images, 95)),
)
