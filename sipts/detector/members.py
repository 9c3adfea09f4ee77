"""A member: a candidate with its fitted rule. Members speak in log odds, so their scores can be averaged."""

import functools

import numpy as np
from numpy.typing import NDArray

from sipts import sequences
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS, Features
from sipts.frozen import Frozen
from sipts.kernels import Flat
from sipts.rules import AnyRule

Logits = NDArray[np.float32]
"""The log odds that an image is attacked, with attacks on the second last axis and images on the last."""

MemberScores = NDArray[np.float32]
"""On a first axis of two: logits, and how much each image looks like each attack rather than the others."""

Sets = NDArray[np.int64]
"""A row of member numbers for each set."""


class Validation(Frozen):
    """A member's out-of-fold figures on one attack: its best F1, and its recall within the false-positive budget."""

    f1: float
    recall: float
    auc: float


class Member(Frozen):
    name: str
    """Its candidate's."""
    sequence: str
    features: str
    features_version: int
    rule: AnyRule
    naming: tuple[tuple[float, ...], ...]
    """For each attack, an offset and weights on the features: the evidence that it is this attack and no other."""
    validation: dict[str, Validation]

    @functools.cached_property
    def _naming(self) -> Flat:
        return np.array(self.naming)

    def check(self, channels: int, attacks: int) -> None:
        """Raise ValueError unless the parts fit together, and SiptsError if one is not installed."""
        if sequences.canonical(self.sequence) != self.sequence:
            raise ValueError(f"the sequence {self.sequence!r:.80} is not in canonical form")
        features = FEATURE_SETS[self.features]
        if features.version != self.features_version:
            raise SiptsError(
                f"it needs version {self.features_version} of the feature set {self.features}, "
                f"and version {features.version} is installed"
            )
        size = features.layout(channels).size
        if not self.rule.fits(size, attacks):
            raise ValueError(f"the rule of {self.sequence} does not fit its features")
        if self._naming.shape != (attacks, 1 + size):
            raise ValueError(f"the weights of {self.sequence} do not fit the attacks")

    def logits(self, features: Features) -> Logits:
        return self.rule.score(features).T.astype(np.float32)

    def scores(self, features: Features) -> MemberScores:
        return np.array([self.logits(features), likeness(self._naming, features.by_image())], np.float32)


def likeness(naming: Flat, rows: Flat) -> Flat:
    """How much each image looks like each attack rather than the others."""
    return naming[:, 1:] @ rows.T + naming[:, :1]
