"""The training images on which rules are fitted and members are compared."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.images.processing import DISGUISES, KINDS

Mask = NDArray[np.bool_]

PROCESSED_BUDGET = 2.5
"""How many times the false-positive budget each kind of harmless processing may use."""


@dataclass(frozen=True)
class Sample:
    """For each image its set, its fold and its position in its dataset.

    Set 0 is clean, sets 1 to `attacks` are the attacks, and the next holds processed copies of clean images. Any
    later ones hold each attack in disguise: its images after the same processing.
    """

    attacks: int
    sets: NDArray[np.int64]
    folds: NDArray[np.uint8]
    positions: NDArray[np.int64]

    @property
    def clean(self) -> Mask:
        return self.sets == 0

    @property
    def processed(self) -> Mask:
        return self.sets == self.attacks + 1

    @property
    def disguised(self) -> Mask:
        return self.sets > self.attacks + 1

    @property
    def harmless(self) -> Mask:
        return self.clean | self.processed

    @property
    def kinds(self) -> list[Mask]:
        """The copies of clean images made by each kind of processing, if there are any."""
        return self._by_kind(self.processed, len(KINDS))

    def disguises(self, attack: int) -> list[Mask]:
        """As `kinds`, for an attack's images."""
        return self._by_kind(self.sets == self.attacks + 2 + attack, len(DISGUISES))

    def _by_kind(self, copies: Mask, kinds: int) -> list[Mask]:
        masks = (copies & (self.positions % kinds == kind) for kind in range(kinds))
        return [mask for mask in masks if mask.any()]

    def harmless_budget(self, fpr: float) -> float:
        """The share of the clean images and copies, taken together, that may be flagged."""
        return min(fpr * (1 + (PROCESSED_BUDGET - 1) * self.processed.sum() / self.harmless.sum()), 0.5)

    def attacked(self, attack: int) -> Mask:
        return self.sets == attack + 1

    def only(self, keep: Mask) -> "Sample":
        return Sample(self.attacks, self.sets[keep], self.folds[keep], self.positions[keep])
