"""The arithmetic of training several networks of three layers side by side, on the same batches."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts import tuning

Floats = NDArray[np.float32]


class Weights(NamedTuple):
    """Each layer is a row of offsets, and then a row for each input. In training it has a first axis of networks."""

    first: Floats
    second: Floats
    last: Floats


def initial_weights(networks: int, features: int, rng: np.random.Generator) -> Weights:
    """All the networks start alike."""
    hidden = tuning.HIDDEN_UNITS
    shapes = (features, hidden), (hidden, hidden), (hidden, 1)
    layers = (rng.uniform(-1, 1, (1 + inputs, units)) / math.sqrt(inputs) for inputs, units in shapes)
    return Weights(*(np.tile(layer.astype(np.float32), (networks, 1, 1)) for layer in layers))


def gradients(
    weights: Weights, inputs: Floats, by_worst_region: bool, slope_of_loss: Callable[[Floats], Floats]
) -> Weights:
    """`inputs` are by image, region and feature. `slope_of_loss` takes log odds by network and image."""
    (images, regions, _), networks = inputs.shape, len(weights.first)
    rows = inputs.reshape(images * regions, -1)
    # The first layer is most of the work, and is one wide product for all the networks.
    wide = weights.first.transpose(1, 0, 2).reshape(weights.first.shape[1], -1)
    hidden = rows @ wide[1:]
    hidden += wide[0]
    np.maximum(hidden, 0, out=hidden)
    pooled = (
        hidden if by_worst_region else np.full(regions, 1 / regions, np.float32) @ hidden.reshape(images, regions, -1)
    )
    pooled = pooled.reshape(len(pooled), networks, -1).transpose(1, 0, 2)
    summary = np.maximum(pooled @ weights.second[:, 1:] + weights.second[:, :1], 0)
    odds = (summary @ weights.last[:, 1:] + weights.last[:, :1]).reshape(networks, images, -1)

    worst = odds.max(2)
    to_odds = ((odds == worst[:, :, None]) * slope_of_loss(worst)[:, :, None]).reshape(networks, -1, 1)
    to_summary = to_odds * weights.last[:, 1:].mT * (summary > 0)
    to_pooled = (to_summary @ weights.second[:, 1:].mT).transpose(1, 0, 2).reshape(images, -1, hidden.shape[1])
    to_hidden = (hidden > 0).reshape(images, regions, -1) * (to_pooled if by_worst_region else to_pooled / regions)
    first = _of_layer(rows, to_hidden.reshape(hidden.shape)).reshape(len(wide), networks, -1).transpose(1, 0, 2)
    return Weights(first, _of_layer(pooled, to_summary), _of_layer(summary, to_odds))


def _of_layer(inputs: Floats, slopes: Floats) -> Floats:
    return np.concatenate([slopes.sum(-2, keepdims=True), inputs.mT @ slopes], axis=-2)


class AdamW:
    """Changes weights in place, at a rate that rises for a quarter of the steps and then falls to nothing."""

    def __init__(self, weights: Weights, steps: int) -> None:
        self._weights, self._steps, self._done = weights, steps, 0
        self._means = [np.zeros_like(layer) for layer in weights]
        self._squares = [np.zeros_like(layer) for layer in weights]

    def step(self, slopes: Weights) -> None:
        self._done += 1
        progress = self._done / self._steps
        rate = tuning.LEARNING_RATE * min(progress / 0.25, (1 - progress) / 0.75)
        unbiased = math.sqrt(1 - 0.999**self._done) / (1 - 0.9**self._done)
        for layer, slope, mean, square in zip(self._weights, slopes, self._means, self._squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.001 * (slope * slope - square)
            layer[:, 1:] *= 1 - rate * tuning.WEIGHT_DECAY / max(self._steps, tuning.WEIGHT_DECAY / 2)
            layer -= rate * unbiased * mean / (np.sqrt(square) + 1e-6)
