"""A member: a sequence with its fitted rule. Members speak in log odds, so their scores can be averaged."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from sipts import sequences
from sipts.frozen import Frozen
from sipts.kernels import Flat, kernel
from sipts.methods import METHODS, Rule
from sipts.settings import MethodName

Logits = NDArray[np.float32]
"""The log odds that an image is attacked, with attacks on the second last axis and images on the last."""

Sets = NDArray[np.int64]
"""A row of member numbers for each set."""


class Validation(Frozen):
    """A member's out-of-fold figures on one attack: its best F1, and its recall within the false-positive budget."""

    f1: float
    recall: float
    auc: float


class Member(Frozen):
    sequence: str
    rule: Rule = Field(discriminator="kind")
    calibration: tuple[tuple[float, float], ...]
    """For each attack, the slope and offset that turn the rule's score into log odds."""
    naming: tuple[tuple[float, ...], ...]
    """For each attack, an offset and weights on the log odds: the evidence that it is this attack and no other."""
    validation: dict[str, Validation]
    covers: tuple[str, ...] = ()
    """The attacks on which this member has a vote in its SIPTS."""

    @functools.cached_property
    def _arrays(self) -> tuple[Flat, Flat]:
        return np.array(self.calibration), np.array(self.naming)

    def check(self, method: MethodName, channels: int, attacks: int) -> None:
        """Raise ValueError unless the parts fit together, and SiptsError if a filter is not installed."""
        if sequences.canonical(self.sequence) != self.sequence:
            raise ValueError(f"the sequence {self.sequence!r:.80} is not in canonical form")
        if self.rule.shape != METHODS[method].rule_shape(channels, attacks):
            raise ValueError(f"the rule of {self.sequence} does not fit the method")
        if [array.shape for array in self._arrays] != [(attacks, 2), (attacks, attacks + 1)]:
            raise ValueError(f"the weights of {self.sequence} do not fit the attacks")

    def logits(self, features: NDArray[Any]) -> Logits:
        calibration = self._arrays[0]
        return (self.rule.score(features) * calibration[:, 0] + calibration[:, 1]).T.astype(np.float32)

    def likeness(self, logits: Logits) -> Flat:
        """How much each image looks like each attack."""
        naming = self._arrays[1]
        return naming[:, 1:] @ squash(logits) + naming[:, :1]


def squash(logits: Logits) -> Logits:
    """Log odds grow without bound with an attack's strength, which would drown the pattern that tells its type."""
    return np.arcsinh(logits / 4)


@kernel
def fuse(logits: Logits, votes: NDArray[np.bool_], sets: Sets) -> NDArray[np.float32]:
    """Each set's score for each image: the highest, over attacks, of its voting members' mean log odds."""
    _, attacks, images = logits.shape
    scores = np.full((len(sets), images), -np.inf, np.float32)
    total = np.empty(images, np.float32)
    for s in range(len(sets)):
        score = scores[s]
        for attack in range(attacks):
            voters = 0
            total[:] = 0
            for member in sets[s]:
                if votes[member, attack]:
                    voters += 1
                    opinion = logits[member, attack]
                    for n in range(images):
                        total[n] += opinion[n]
            share = np.float32(1 / voters)
            for n in range(images):
                score[n] = max(score[n], total[n] * share)
    return scores
