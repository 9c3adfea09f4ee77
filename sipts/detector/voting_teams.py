"""Teams: the members that vote together on one thing to catch. A set's score is the highest of its teams' scores.

Each attack has a team for its images as they were given, and may have another for what an encoding leaves of them.
The best members for the two are seldom the same, and a mean of both kinds would serve neither. Further teams watch
for synthetic perturbations, which stand for attacks that no one has brought.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts.detector.members import Logits, Sets
from sipts.frozen import Frozen
from sipts.kernels import Flat, kernel


class Team(Frozen):
    catches: tuple[str, ...]
    """For people, such as "pgd" or "pgd (encoded)"."""
    attack: int
    """Which of its voters' scores it reads."""
    voters: tuple[int, ...]
    offset: float = Field(default=0, gt=-1e6, lt=1e6)
    """What is added to its voters' mean."""

    def suits(self, members: int, attacks: int) -> bool:
        return 0 <= self.attack < attacks and all(0 <= m < members for m in self.voters)


class Voting(NamedTuple):
    """Teams as arrays."""

    votes: NDArray[np.bool_]
    """By member and team."""
    attacks: NDArray[np.int64]
    offsets: NDArray[np.float32]

    @classmethod
    def of(cls, teams: Sequence[Team], members: int) -> "Voting":
        votes = np.array([[member in team.voters for team in teams] for member in range(members)])
        offsets = np.array([team.offset for team in teams], np.float32)
        return cls(votes, np.array([team.attack for team in teams]), offsets)

    def scores(self, logits: Logits, sets: Sets) -> NDArray[np.float32]:
        """By set and image. `logits` are by member, attack and image."""
        return _fuse(np.ascontiguousarray(logits), sets, *self)


@kernel
def _fuse(logits: Logits, sets: Sets, votes: Flat, attacks: Flat, offsets: Flat) -> Flat:
    images = logits.shape[2]
    scores = np.full((len(sets), images), -np.inf, np.float32)
    total = np.empty(images, np.float32)
    for s in range(len(sets)):
        score = scores[s]
        for team in range(len(attacks)):
            voters = 0
            total[:] = 0
            for member in sets[s]:
                if votes[member, team]:
                    voters += 1
                    vote = logits[member, attacks[team]]
                    for n in range(images):
                        total[n] += vote[n]
            share = np.float32(1 / voters)
            for n in range(images):
                score[n] = max(score[n], total[n] * share + offsets[team])
    return scores
