"""A job's plan: its datasets, and which images each stage may read. `planning` makes it, when the job is submitted."""

from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

import numpy as np

from sipts import tuning
from sipts.assembly.assemble import FittedOn
from sipts.detector.accepted_images import AcceptedImages
from sipts.detector.records import Lineage
from sipts.engine.shards import Group, pieces
from sipts.fingerprints import Fingerprints
from sipts.frozen import Frozen
from sipts.genetic.evolution import Enough
from sipts.image_roles import ImageRoles
from sipts.images.chunks import Blobs
from sipts.images.dataset import Dataset
from sipts.settings import Settings


class Plan(Frozen):
    version: Literal[2] = 2
    clean: Dataset
    attacks: dict[str, Dataset]
    groups: tuple[Group, ...]
    accepted: AcceptedImages
    seen: str
    """The training images, as a SIPTS remembers them."""
    filters: tuple[str, ...]
    """With `features`, what the search chooses among unless its settings say."""
    features: tuple[str, ...]
    fingerprints: Fingerprints
    """Of all that the search may run. Its fitness would not compare with that of other code."""
    enough: Enough = Enough()
    """Kept, because a search can be replayed only if it breeds as it did."""
    search_images: int
    search: tuple[str, ...]
    """The shards of training images on which fitness is measured."""
    sample: tuple[str, ...]
    """Those on which rules are fitted and members are compared."""
    reserve: tuple[str, ...]
    """Clean images that only set the threshold. Where they are few there are none, and nested folds set it."""
    test: tuple[str, ...]
    test_copies: tuple[str, ...]
    """Test images after each kind of processing."""

    @property
    def channels(self) -> int:
        return self.accepted.channels

    def roles(self, blobs: Blobs, shards: Iterable[str]) -> ImageRoles:
        """What each image of these shards is, in the order in which tasks return features."""
        roles = tuple(dict.fromkeys(role for group in self.groups for role in group.roles))
        role_of, folds, positions = [], [], []
        for piece in pieces(blobs, shards):
            group, (chosen, parts) = self.groups[piece.group], piece.chosen()
            numbers = np.array([roles.index(role) for role in group.roles])
            role_of.append(numbers[group.turns(piece.start + chosen)].ravel())
            folds.append(parts.repeat(group.each))
            positions.append((piece.start + chosen).repeat(group.each))
        return ImageRoles(tuple(self.attacks), roles, *map(np.concatenate, (role_of, folds, positions)))

    def fitted_on(self, settings: Settings) -> FittedOn:
        lineage = Lineage(
            code_version=version("sipts"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=settings,
            clean=self.clean.digest,
            attacks={name: dataset.digest for name, dataset in self.attacks.items()},
            tuning=tuning.values(),
        )
        return FittedOn(self.accepted, self.seen, lineage)
