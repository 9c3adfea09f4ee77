"""Projected gradient descent on whole grey levels, in rounds that each try one style at every budget.

A round never depends on how many follow it, nor a budget on the larger ones. So a longer or wider attack repeats
the shorter one before it goes on, and cannot look weaker.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sipts.redteam.attackers import Attacker, Pulls
from sipts.redteam.filter_gradients import as_planes
from sipts.redteam.records import Records
from sipts.redteam.referee import LEAD
from sipts.redteam.styles import STYLES, Style
from sipts.redteam.surrogate import Surrogate

ROUND = 30
"""Steps at one budget in one style."""

MOMENTUM = 0.6


def attack(attacker: Attacker, records: Records, budgets: Sequence[int], steps: int, seed: int) -> None:
    """Fill `records`. Budgets ascend, in grey levels; `steps` at each is rounded up to whole rounds."""
    surrogate = Surrogate(attacker.knowledge(records.referee.model), records.clean)
    for number, style in zip(range(-(-steps // ROUND)), itertools.cycle(STYLES)):
        # Once every style has started from the clean image, further rounds start a little way off.
        jitter = np.random.default_rng([seed, number]).normal(0, number >= len(STYLES), records.clean.shape)
        change = torch.from_numpy(jitter).float()
        for index, budget in enumerate(budgets):
            _Descent(attacker, surrogate, style, records, index, budget).run(change)


@dataclass(frozen=True)
class _Descent:
    attacker: Attacker
    surrogate: Surrogate
    style: Style
    records: Records
    index: int
    budget: int

    def run(self, change: Tensor) -> None:
        """Move `change` in place, so that the next budget goes on from where this one ends."""
        clean, labels = torch.from_numpy(self.records.clean).float(), torch.from_numpy(self.records.labels)
        least, most = (-clean).clamp(min=-self.budget), (255 - clean).clamp(max=self.budget)
        velocity, urgency = torch.zeros_like(clean), torch.full((len(clean), 1, 1, 1), 0.6)
        for step in range(ROUND):
            rows = np.flatnonzero(self.records.unsettled(self.index))
            if not len(rows):
                return
            disguised = torch.from_numpy(self.style.disguise(as_planes(clean[rows] + change[rows].round())))
            images = clean[rows] + (disguised - clean[rows]).clamp(least[rows], most[rows])
            pulls = self._pulls(images, clean[rows], labels[rows], urgency[rows])
            if (fooled := pulls.fooled.flatten().numpy()).any():
                self.records.offer(self.index, rows[fooled], as_planes(images)[fooled])
            urgency[rows] = (urgency[rows] + torch.where(pulls.fooled, -0.08, 0.05)).clamp(0.05, 1)
            velocity[rows] = MOMENTUM * velocity[rows] + (1 - MOMENTUM) * _unit(self.attacker.steer(pulls))
            moved = change[rows] + velocity[rows] * self._stride(step) * clean[0].numel() ** 0.5
            change[rows] = moved.clamp(least[rows], most[rows])

    def _pulls(self, images: Tensor, clean: Tensor, labels: Tensor, urgency: Tensor) -> Pulls:
        images.requires_grad_()
        lead = self.records.referee.lead(images, labels)
        # The soft maximum lowers the score for every team that is near the top, and the mean is over all draws.
        suspicion = self.surrogate.scores(images).logsumexp(1).mean(0)
        fool, hide = (torch.autograd.grad(goal.sum(), images)[0] for goal in (lead, -suspicion))
        fool, hide = (_unit(self.style.shape(gradient, clean)) for gradient in (fool, hide))
        return Pulls(fool, hide, (lead > LEAD).view_as(urgency), urgency)

    def _stride(self, step: int) -> float:
        """The rms of a step in grey levels. It grows more slowly than the budget, and shrinks through the round."""
        return 0.6 * self.budget**0.6 * (1 - 0.85 * step / ROUND)


def _unit(directions: Tensor) -> Tensor:
    # Far from every boundary a gradient can be so small that its square underflows.
    scaled = directions / directions.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
    return scaled / torch.linalg.vector_norm(scaled, dim=(1, 2, 3), keepdim=True).clamp(min=1)
