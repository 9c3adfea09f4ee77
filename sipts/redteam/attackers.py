"""The attackers. They differ in what they know of the SIPTS, and in how they serve two goals with one step."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sipts.detector.model import Sipts
from sipts.detector.voting_teams import Team
from sipts.redteam.surrogate import differentiable_members


@dataclass(frozen=True)
class Directions:
    """What an attacker knows at one step. A direction is N×C×H×W and of unit length; the rest is N×1×1×1."""

    fool: Tensor
    """The direction in which the classifier gets more wrong."""
    hide: Callable[[Tensor], Tensor]
    """The direction in which the detector's score falls. It is costly, so a mask chooses the images; others get 0."""
    fooled: Tensor
    urgency: Tensor
    """Between 0 and 1. It rises while the classifier is right, and falls while it is fooled."""


@dataclass(frozen=True)
class Attacker:
    name: str
    knowledge: Callable[[Sipts], Sipts]
    """The part of a SIPTS whose gradients it may use."""
    steer: Callable[[Directions], Tensor]


def one_member(model: Sipts) -> Sipts:
    """The member that covers the most attacks and is drawn most often, as a SIPTS of its own."""
    members = differentiable_members(model)

    def weight(number: int) -> tuple[int, int]:
        return len(set(model.covered_by(members[number].name)) & set(model.attacks)), (
            model.scorer.sets == number
        ).sum()

    teams = [Team(catches=(attack,), attack=n, voters=(0,)) for n, attack in enumerate(model.attacks)]
    alone = members[max(members, key=weight)]
    return model.changed(members=[alone], teams=teams, sets=[[0]], covering_sets=1, validation=None, test=None)


def whole_pool(model: Sipts) -> Sipts:
    return model


def weighted_sum(directions: Directions) -> Tensor:
    """Descend a weighted sum of the two losses."""
    urgency = directions.urgency
    return urgency * directions.fool + (1 - urgency) * directions.hide(urgency < 1)


def unmet_goal_first(directions: Directions) -> Tensor:
    """Orthogonal PGD (Bryniarski et al., 2021): serve the unmet goal, at right angles to the other."""
    fool, hide = directions.fool, directions.hide(torch.ones_like(directions.fooled))
    overlap = (fool * hide).sum((1, 2, 3), keepdim=True)
    return torch.where(directions.fooled, hide - overlap * fool, fool - overlap * hide)


SEQUENCE = Attacker("sequence", one_member, weighted_sum)
POOL = Attacker("pool", whole_pool, weighted_sum)
ORTHOGONAL = Attacker("orthogonal", whole_pool, unmet_goal_first)
ATTACKERS = (SEQUENCE, POOL, ORTHOGONAL)
