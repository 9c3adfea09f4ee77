"""Three small neural networks over an image's regions. `network_fitting` trains them."""

import functools
import itertools
from typing import ClassVar, Literal, Self

import numpy as np

from sipts.differentiable import Tensor
from sipts.features import Features
from sipts.kernels import Flat, kernel
from sipts.metrics import Scores
from sipts.rules.backpropagation import Weights
from sipts.rules.network_fitting import train
from sipts.rules.rule import Rule, Training, decision_rule
from sipts.rules.training_sampler import Speciality

Layer = tuple[tuple[float, ...], ...]
"""A row of offsets, and then a row of weights for each input."""


class _Network(Rule):
    """The first layer turns each region's features into a few hidden units. Two more judge those.

    It learns from all the attacks that suit it together, and gives every attack the same score.
    """

    SPECIALITY: ClassVar[Speciality]

    first: Layer
    second: Layer
    last: Layer
    attacks: int

    @functools.cached_property
    def _layers(self) -> Weights:
        return Weights(*(np.array(layer, np.float32) for layer in (self.first, self.second, self.last)))

    def score(self, features: Features) -> Scores:
        odds = _score(features.rows, features.regions, *self._layers, self.SPECIALITY.local)
        return odds[:, None].repeat(self.attacks, 1)

    def statement(self, features: Tensor) -> Tensor:
        first, second, last = map(features.new_tensor, self._layers)
        hidden = (features @ first[1:] + first[0]).relu()
        pooled = hidden if self.SPECIALITY.local else hidden.mean(1, keepdim=True)
        odds = (pooled @ second[1:] + second[0]).relu() @ last[1:] + last[0]
        return odds.amax(1).expand(-1, self.attacks)

    def fits(self, features: int, attacks: int) -> bool:
        sizes = features, self._layers.first.shape[-1], self._layers.second.shape[-1], 1
        shapes = [(1 + inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
        sound = all(
            layer.shape == shape and abs(layer).max() < 1e6 for layer, shape in zip(self._layers, shapes, strict=True)
        )
        return sound and self.attacks == attacks

    @classmethod
    def fit_and_validate(cls, training: Training) -> tuple[Self, Scores]:
        networks = train(training, cls.SPECIALITY, cls._out_of_fold)
        # Seven decimal places are all that matter, and keep the file small.
        layers = {name: layer.astype(np.float64).round(7).tolist() for name, layer in networks[-1]._asdict().items()}
        attacks = len(training.images.attacks)
        return cls(**layers, attacks=attacks), cls._out_of_fold(networks, training)[:, None].repeat(attacks, 1)

    @classmethod
    def _out_of_fold(cls, networks: list[Weights], training: Training) -> Scores:
        scores = np.empty(len(training.features))
        for layers, held in zip(networks, training.images.by_fold(), strict=False):
            unseen = training.features.only(held)
            scores[held] = _score(unseen.rows, unseen.regions, *layers, cls.SPECIALITY.local)
        return scores


@decision_rule
class NetworkRule(_Network):
    """Judges the mean of the regions' hidden units, in which faint evidence from the whole image adds up.

    It learns what encoding leaves of attacks. One that also had to flag them unencoded would do far worse at that.
    """

    SPECIALITY = Speciality(local=False, encoded=True)
    kind: Literal["network"] = "network"


@decision_rule
class UnencodedNetworkRule(_Network):
    """The same, for attacks that have been through no encoding."""

    SPECIALITY = Speciality(local=False, encoded=False)
    kind: Literal["unencoded_network"] = "unencoded_network"


@decision_rule
class WorstRegionRule(_Network):
    """Judges each region alone and takes the worst, so that a patch is not averaged away."""

    SPECIALITY = Speciality(local=True)
    kind: Literal["worst_region"] = "worst_region"


@kernel
def _score(rows: Flat, regions: Flat, first: Flat, second: Flat, last: Flat, by_worst_region: bool) -> Flat:
    """In a fixed order, unlike BLAS, so that a score is the same in any batch and on any processor."""
    out = np.full(len(regions), -np.inf)
    hidden, pooled = np.empty(first.shape[1], np.float32), np.zeros(first.shape[1], np.float32)
    summary, odds = np.empty(second.shape[1], np.float32), np.empty(1, np.float32)
    row = 0
    for n in range(len(regions)):
        together = 1 if by_worst_region else regions[n]
        for _ in range(regions[n] // together):
            pooled[:] = 0
            for _ in range(together):
                _apply(first, rows[row], hidden, 0)
                for j in range(len(pooled)):
                    pooled[j] += hidden[j] / np.float32(together)
                row += 1
            _apply(second, pooled, summary, 0)
            _apply(last, summary, odds, -np.inf)
            out[n] = max(out[n], odds[0])
    return out


@kernel
def _apply(layer: Flat, inputs: Flat, out: Flat, least: float) -> None:
    """Four inputs at a time, since the sums pass through memory between one pass and the next."""
    for j in range(len(out)):
        out[j] = layer[0, j]
    whole = len(inputs) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = (
            np.float32(inputs[i]),
            np.float32(inputs[i + 1]),
            np.float32(inputs[i + 2]),
            np.float32(inputs[i + 3]),
        )
        for j in range(len(out)):
            out[j] += a * layer[i + 1, j] + b * layer[i + 2, j] + (c * layer[i + 3, j] + d * layer[i + 4, j])
    for i in range(whole, len(inputs)):
        for j in range(len(out)):
            out[j] += np.float32(inputs[i]) * layer[i + 1, j]
    for j in range(len(out)):
        out[j] = max(out[j], np.float32(least))
