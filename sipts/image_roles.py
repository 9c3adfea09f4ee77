"""What each image of a job is: clean or which attack, and after which processing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.images.split import FOLDS

Mask = NDArray[np.bool_]


class Role(NamedTuple):
    attack: str | None = None
    """None for a clean image."""
    processing: str | None = None
    """None for an image as it was given."""
    synthetic: str | None = None
    """The perturbation of a clean image that stands in for attacks that no one has brought."""
    validates: bool = True
    """Whether it is like what the SIPTS will meet, and so counts in validation figures. The others only train."""


@dataclass(frozen=True)
class ImageRoles:
    """For each of some images its role, its fold and its position in its dataset."""

    attacks: tuple[str, ...]
    roles: tuple[Role, ...]
    role_of: NDArray[np.int64]
    """Each image's place in `roles`."""
    folds: NDArray[np.uint8]
    positions: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.role_of)

    def having(self, **fields: object) -> Mask:
        """The images whose roles have these values."""
        matches = [all(getattr(role, name) == value for name, value in fields.items()) for role in self.roles]
        return np.array(matches)[self.role_of]

    @property
    def harmless(self) -> Mask:
        """The clean images and their processed copies."""
        return self.having(attack=None, synthetic=None)

    @property
    def clean(self) -> Mask:
        return self.as_given(None)

    def as_given(self, attack: str | None) -> Mask:
        return self.having(attack=attack, processing=None, synthetic=None)

    def copies(self, attack: str | None = None) -> dict[str, Mask]:
        """The copies of the clean images, or of an attack's, by kind of processing."""
        kinds = dict.fromkeys(role.processing for role in self.roles if role.attack == attack and role.processing)
        masks = {kind: self.having(attack=attack, processing=kind, synthetic=None) for kind in kinds}
        return {kind: mask for kind, mask in masks.items() if mask.any()}

    def harmless_kinds(self) -> dict[str | None, Mask]:
        """The clean images, under None, and their copies by kind."""
        return dict([(None, self.clean), *self.copies().items()])

    def by_fold(self) -> Iterator[Mask]:
        return (self.folds == fold for fold in range(FOLDS))

    def harmless_budget(self, fpr: float) -> float:
        """The share of the clean images and copies, taken together, that may be flagged."""
        processed = self.harmless.sum() - self.clean.sum()
        return min(fpr * (1 + (tuning.PROCESSED_BUDGET - 1) * processed / self.harmless.sum()), 0.5)

    def only(self, keep: Mask) -> "ImageRoles":
        return replace(self, role_of=self.role_of[keep], folds=self.folds[keep], positions=self.positions[keep])
