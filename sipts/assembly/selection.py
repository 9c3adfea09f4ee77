"""Selecting among fitted candidates: the pool, its teams, and the sets that are drawn."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from sipts import tuning
from sipts.assembly.covering_sets import choose_sets
from sipts.assembly.fitting import FittedCandidates
from sipts.assembly.pool import choose_pool, choose_teams
from sipts.assembly.team_offsets import levelled
from sipts.candidates import parse_candidate
from sipts.detector.members import Logits, Sets
from sipts.detector.voting_teams import Team, Voting
from sipts.errors import SiptsError
from sipts.metrics import Scores
from sipts.settings import Settings


@dataclass(frozen=True)
class PoolChoices:
    """What the user asks of the pool: candidates that must be in it or not, and the set size."""

    pin: Collection[str] = ()
    exclude: Collection[str] = ()
    set_size: int | None = None


@dataclass(frozen=True)
class Selection:
    members: list[int]
    """Numbers of candidates. Teams and sets count within these."""
    rules: list[str]
    """Each member's kind of rule."""
    teams: list[Team]
    sets: Sets
    covering: int = 1

    def scores(self, logits: Logits) -> Scores:
        """By set and image, from the logits of its own members."""
        return Voting.of(self.teams, len(self.members)).scores(logits, self.sets)

    def scores_by_team(self, logits: Logits) -> Scores:
        """The same for each team alone, with no offset."""
        return np.array(
            [replace(self, teams=[team.model_copy(update={"offset": 0})]).scores(logits) for team in self.teams]
        )

    def team_for(self, target: str) -> tuple[int, str] | None:
        """The number of the team that catches it, if any does, and its kind of rule."""
        return next(
            ((n, self.rules[team.voters[0]]) for n, team in enumerate(self.teams) if target in team.catches), None
        )

    def without_idle_members(self) -> "Selection":
        """Only those that some set holds, numbered anew."""
        used, sets = np.unique(self.sets, return_inverse=True)
        teams = [
            team.model_copy(update={"voters": tuple(n for n, m in enumerate(used) if m in team.voters)})
            for team in self.teams
        ]
        members, rules = [self.members[m] for m in used], [self.rules[m] for m in used]
        return Selection(members, rules, teams, sets.reshape(self.sets.shape), self.covering)

    @property
    def needs_levelling(self) -> bool:
        """Rules of one kind agree on what log odds mean."""
        return len({self.rules[team.voters[0]] for team in self.teams}) > 1


def select(
    fitted: FittedCandidates, settings: Settings, choices: PoolChoices, or_nearest_size: bool = False
) -> Selection:
    """Where a set of the size asked for cannot hold a voter of every team, only the attacks as given keep theirs."""
    pinned, excluded = (_numbers(fitted, names, settings) for names in (choices.pin, choices.exclude))
    if both := pinned & excluded:
        raise SiptsError(f"'{fitted.members[min(both)].name}' is both pinned and excluded.")
    if len(excluded) == len(fitted.members):
        raise SiptsError("Every sequence is excluded, so there is nothing to assemble.")
    budget = tuning.BEST_F1_FPR if settings.best_f1 else settings.fpr
    pool = choose_pool(fitted, pinned, set(range(len(fitted.members))) - excluded)
    rules = [fitted.members[m].rule.kind for m in pool]
    teams = choose_teams(fitted.logits[pool], rules, fitted.images, fitted.images.harmless_budget(budget))
    essential = [team for team in teams if set(team.catches) & set(fitted.attacks)]

    sizes: Iterable[int | None] = [choices.set_size]
    if wanted := or_nearest_size and choices.set_size:  # On fewer images, no set of that size may cover.
        sizes = sorted(range(1, len(pool) + 1), key=lambda size: abs(size - wanted))
    for size, kept in itertools.product(sizes, (teams, essential)):
        useful = [n for n, m in enumerate(pool) if m in pinned or any(n in team.voters for team in kept)]
        everyone = Selection(pool, rules, kept, np.array([useful])).without_idle_members()
        if chosen := _with_sets(everyone, fitted, budget, pinned, size):
            return chosen
    raise SiptsError(f"No set of {choices.set_size} of these {len(pool)} members covers every attack.")


def _with_sets(
    everyone: Selection, fitted: FittedCandidates, budget: float, pinned: Collection[int], size: int | None
) -> Selection | None:
    logits, images, teams = fitted.logits[everyone.members], fitted.images, everyone.teams
    if everyone.needs_levelling:
        scores = everyone.scores_by_team(logits)
        teams = levelled(teams, scores, scores[..., images.clean], images, budget)
    voting, required = Voting.of(teams, len(logits)), [everyone.members.index(m) for m in sorted(pinned)]
    drawn = choose_sets(logits, voting, images, images.harmless_budget(budget), required, size)
    if drawn is None:
        return None
    return replace(everyone, teams=teams, sets=drawn.sets, covering=drawn.covering).without_idle_members()


def _numbers(fitted: FittedCandidates, typed: Collection[str], settings: Settings) -> set[int]:
    known = {member.name: number for number, member in enumerate(fitted.members)}
    names = {parse_candidate(text, settings.method).name for text in typed}
    if missing := names - known.keys():
        raise SiptsError(f"'{min(missing)}' is not among the candidate sequences.")
    return {known[name] for name in names}
