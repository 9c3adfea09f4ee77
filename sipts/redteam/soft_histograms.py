"""Gradients for the `paper` method: a histogram with soft bins, and smooth forms of its three rules."""

import torch
from torch import Tensor

from sipts.redteam.bpda import with_gradient_of
from sipts.rules.histogram import HistogramRule
from sipts.rules.histogram_decisions import LEVELS, UNIT, Decision, Nearest, Range, Reference

_LEVELS = torch.tensor(LEVELS).float()
_SMEAR = torch.softmax(-((_LEVELS[:, None] - _LEVELS) ** 2) / 2, dim=1)
"""Spreads each bin over its neighbours, so that a value feels more than the next bin."""


def score(rule: HistogramRule, residual: Tensor, real: Tensor) -> Tensor:
    """The rule's score by image and attack, given the residual and its real histograms."""
    shares = with_gradient_of(_histogram(residual.abs().flatten(1)), real / UNIT)
    slopes, offsets = torch.tensor(rule.calibration).T
    return torch.stack([_decide(decision, shares) for decision in rule.decisions], dim=1) * slopes + offsets


def _histogram(values: Tensor) -> Tensor:
    lower = values.detach().long().clamp(max=len(LEVELS) - 2)
    beyond = values - lower
    counts = torch.zeros(len(values), len(LEVELS)).scatter_add(1, lower, 1 - beyond).scatter_add(1, lower + 1, beyond)
    return counts @ _SMEAR / values.shape[1]


def _decide(decision: Decision, shares: Tensor) -> Tensor:
    def distance(reference: Reference) -> Tensor:
        return (shares - torch.tensor(reference) / UNIT).norm(dim=1)

    if isinstance(decision, Range):
        return -(shares @ _LEVELS - decision.mean).abs() / decision.deviation
    if isinstance(decision, Nearest):
        return distance(decision.clean) - distance(decision.attacked)
    # A vote of neighbours is flat nearly everywhere, and the distance that it reads is mostly sampling noise.
    # So the gradient only pulls the histogram average toward the clean one.
    gap = shares @ _LEVELS - torch.tensor(decision.clean) / UNIT @ _LEVELS
    return gap.abs() / (torch.tensor(decision.examples)[:, 0].std() + 1e-9)
