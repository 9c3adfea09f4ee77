"""The training images on which rules are fitted and members are compared."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """For each image its set, its fold and its position in its dataset.

    Set 0 is clean, sets 1 to `attacks` are the attacks, and the next holds processed copies of clean images.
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
        return self.sets > self.attacks

    @property
    def harmless(self) -> Mask:
        return self.clean | self.processed

    def attacked(self, attack: int) -> Mask:
        return self.sets == attack + 1

    def only(self, keep: Mask) -> "Sample":
        return Sample(self.attacks, self.sets[keep], self.folds[keep], self.positions[keep])
