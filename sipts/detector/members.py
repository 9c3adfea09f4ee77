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

Opinions = NDArray[np.float32]
"""Logits, and likenesses of the same shape, on a first axis of two."""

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
    naming: tuple[tuple[float, ...], ...]
    """For each attack, an offset and weights on the features: the evidence that it is this attack and no other."""
    validation: dict[str, Validation]
    covers: tuple[str, ...] = ()
    """The attacks on which this member has a vote in its SIPTS."""

    @functools.cached_property
    def _naming(self) -> Flat:
        return np.array(self.naming)

    def check(self, method: MethodName, channels: int, attacks: int) -> None:
        """Raise ValueError unless the parts fit together, and SiptsError if a filter is not installed."""
        if sequences.canonical(self.sequence) != self.sequence:
            raise ValueError(f"the sequence {self.sequence!r:.80} is not in canonical form")
        if self.rule.shape != METHODS[method].rule_shape(channels, attacks):
            raise ValueError(f"the rule of {self.sequence} does not fit the method")
        if self._naming.shape != (attacks, 1 + METHODS[method].feature_count(channels)):
            raise ValueError(f"the weights of {self.sequence} do not fit the attacks")

    def logits(self, features: NDArray[Any]) -> Logits:
        return self.rule.score(features).T.astype(np.float32)

    def opinion(self, features: NDArray[Any]) -> Opinions:
        return np.array([self.logits(features), likeness(self._naming, features)], np.float32)


def likeness(naming: Flat, features: NDArray[Any]) -> Flat:
    """How much each image looks like each attack rather than the others."""
    return naming[:, 1:] @ features.T + naming[:, :1]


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
