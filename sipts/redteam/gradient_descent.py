"""Projected gradient descent on whole grey levels, in rounds that each try one style at every budget.

A round never depends on how many follow it, nor a budget on the larger ones. So a longer or wider attack repeats
the shorter one before it goes on, and cannot look weaker.

Originals change at their own size. Directions are worked out at the prepared size, and then carried back to them.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sipts.attacks.resampling import to_prepared
from sipts.redteam.attackers import Attacker, Directions
from sipts.redteam.best_images import BestImages
from sipts.redteam.filter_gradients import as_planes
from sipts.redteam.guarded_classifier import SAFE_LEAD
from sipts.redteam.perturbation_styles import STYLES, PerturbationStyle
from sipts.redteam.surrogate import Surrogate

ROUND = 30
"""Steps at one budget in one style."""

MOMENTUM = 0.6


def attack(attacker: Attacker, best: BestImages, budgets: Sequence[int], steps: int, seed: int) -> None:
    """Fill `best`. Budgets ascend, in grey levels; `steps` at each is rounded up to whole rounds."""
    descent = _GradientDescent(attacker, best)
    for number, style in zip(range(-(-steps // ROUND)), itertools.cycle(STYLES)):
        images = torch.from_numpy(best.clean).float()
        if number >= len(STYLES):  # Every style has started from the clean image, so these start a little way off.
            images += torch.from_numpy(np.random.default_rng([seed, number]).standard_normal(images.shape, np.float32))
        for index, budget in enumerate(budgets):
            descent.run_round(images, style, budget, index)


class _GradientDescent:
    def __init__(self, attacker: Attacker, best: BestImages) -> None:
        self._attacker, self._best, self._guarded = attacker, best, best.guarded
        prepared = best.guarded.prepared(best.clean)
        self._surrogate = Surrogate(attacker.knowledge(best.guarded.model), prepared)
        self._prepared_clean, self._labels = torch.from_numpy(prepared).float(), torch.from_numpy(best.labels)
        resampling = to_prepared(best.guarded.pipeline, best.clean.shape[2:])
        self._to_original = resampling.transposed()
        self._there_and_back = resampling.after(self._to_original)

    def run_round(self, images: Tensor, style: PerturbationStyle, budget: int, index: int) -> None:
        """Move the originals in place, so that the next budget goes on from where this one, number `index`, ends."""
        clean = torch.from_numpy(self._best.clean)
        least, most = clean.clamp(min=budget) - budget, clean.clamp(max=255 - budget) + budget
        velocity, urgency = torch.zeros_like(self._prepared_clean), torch.full((len(clean), 1, 1, 1), 0.6)
        for step in range(ROUND):
            rows = np.flatnonzero(self._best.still_caught(index))
            if not len(rows):
                return
            moving, low, high = images[rows], least[rows], most[rows]
            originals = style.disguise(as_planes(moving)).clip(low.numpy(), high.numpy())
            prepared = self._guarded.prepared(originals)
            directions = self._directions(torch.from_numpy(prepared).float(), rows, style, urgency[rows])
            if (fooled := directions.fooled.flatten().numpy()).any():
                self._best.offer(index, rows[fooled], originals[fooled], prepared[fooled])
            urgency[rows] = (urgency[rows] + torch.where(directions.fooled, -0.08, 0.05)).clamp(0.05, 1)
            velocity[rows] = MOMENTUM * velocity[rows] + (1 - MOMENTUM) * _unit(self._attacker.steer(directions))
            move = velocity[rows] * _stride(budget, step) * prepared[0].size ** 0.5
            images[rows] = moving.add_(self._carried_back(move)).clamp_(low, high)

    def _directions(self, prepared: Tensor, rows: np.ndarray, style: PerturbationStyle, urgency: Tensor) -> Directions:
        clean = self._prepared_clean[rows]
        lead = self._guarded.wrong_class_lead(prepared.requires_grad_(), self._labels[rows])
        (to_fool,) = torch.autograd.grad(lead.sum(), prepared)

        def hide(wanted: Tensor) -> Tensor:
            gradient, chosen = torch.zeros_like(clean), wanted.flatten()
            if chosen.any():
                images = prepared.detach()[chosen].requires_grad_()
                # The soft maximum lowers the score of every team that is near the top, and the mean is over all draws.
                suspicion = self._surrogate.scores(images).logsumexp(1).mean(0)
                (gradient[chosen],) = torch.autograd.grad(-suspicion.sum(), images)
            return _unit(style.shape(gradient, clean))

        return Directions(_unit(style.shape(to_fool, clean)), hide, (lead > SAFE_LEAD).view_as(urgency), urgency)

    def _carried_back(self, move: Tensor) -> Tensor:
        """A change to the originals that moves the prepared images as far, though the pipeline averages it."""
        return self._to_original(move * _length(move) / _length(self._there_and_back(move)).clamp(min=1e-20))


def _stride(budget: int, step: int) -> float:
    """The rms of a step in grey levels. It grows more slowly than the budget, and shrinks through the round."""
    return 0.6 * budget**0.6 * (1 - 0.85 * step / ROUND)


def _unit(directions: Tensor) -> Tensor:
    # Far from every boundary a gradient can be so small that its square underflows.
    scaled = directions / directions.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
    return scaled / _length(scaled).clamp(min=1)


def _length(directions: Tensor) -> Tensor:
    return torch.linalg.vector_norm(directions, dim=(1, 2, 3), keepdim=True)
