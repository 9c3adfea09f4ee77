"""A job's plan: its datasets, and which images each stage may read. It is made once, when the job is submitted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Literal

import numpy as np

from sipts import tuning
from sipts.assembly.assemble import FittedOn
from sipts.detector.accepted import Accepted
from sipts.detector.records import Lineage
from sipts.engine.shards import cut, pieces
from sipts.errors import SiptsError
from sipts.fingerprints import Fingerprints, fingerprints
from sipts.frozen import Frozen
from sipts.genetic.breeders import breeder_for
from sipts.images.batch import Batch
from sipts.images.comparable import check_comparable
from sipts.images.dataset import Blobs, Dataset, make_dataset
from sipts.images.processing import PROCESSING, processed_copies
from sipts.images.split import FOLDS, TEST, UNUSED, Parts, split
from sipts.roles import ImageRoles, Role
from sipts.settings import Settings

MAX_ATTACKS = 64
MAX_NAME = 100


class Group(Frozen):
    """A dataset of a job, and what its images are."""

    dataset: Dataset
    attack: str | None
    processing: tuple[str, ...] = ()
    """If they are processed copies: the kinds, which they take in turn. A copy is in its original's fold."""


class Plan(Frozen):
    """The last four tuples name the shards of each stage."""

    version: Literal[2] = 2
    groups: tuple[Group, ...]
    channels: int
    fingerprints: Fingerprints
    """Of all that the search may run. Its fitness would not compare with that of other code."""
    search_images: int
    search: tuple[str, ...]
    """The training images, on which fitness is measured."""
    sample: tuple[str, ...]
    """Those of them on which rules are fitted and members are compared."""
    reserve: tuple[str, ...]
    """Clean images that only set the threshold. Where they are few there are none, and nested folds set it."""
    test: tuple[str, ...]

    @property
    def clean(self) -> Dataset:
        return next(group.dataset for group in self.groups if not group.attack and not group.processing)

    @property
    def attacks(self) -> dict[str, Dataset]:
        return {group.attack: group.dataset for group in self.groups if group.attack and not group.processing}

    def roles(self, blobs: Blobs, shards: Iterable[str]) -> ImageRoles:
        """What each image of these shards is, in the order in which tasks return features."""
        roles = tuple(Role(group.attack, kind) for group in self.groups for kind in group.processing or [None])
        role_of, folds, positions = [], [], []
        for piece in pieces(blobs, shards):
            group, (chosen, parts) = self.groups[piece.group], piece.chosen()
            in_turn = [roles.index(Role(group.attack, kind)) for kind in group.processing or [None]]
            role_of.append(np.take(in_turn, piece.start + chosen, mode="wrap"))
            folds.append(parts)
            positions.append(piece.start + chosen)
        return ImageRoles(tuple(self.attacks), roles, *map(np.concatenate, (role_of, folds, positions)))

    def fitted_on(self, settings: Settings) -> FittedOn:
        sizes = [group.dataset.sizes for group in self.groups]
        least = sorted([min(s.min_height for s in sizes), min(s.min_width for s in sizes)])
        most = sorted([max(s.max_height for s in sizes), max(s.max_width for s in sizes)])
        accepted = Accepted(
            channels=self.channels,
            short_side=(least[0], most[0]),
            long_side=(least[1], most[1]),
            size_slack=tuning.SIZE_SLACK,
        )
        lineage = Lineage(
            code_version=version("sipts"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=settings,
            clean=self.clean.digest,
            attacks={name: dataset.digest for name, dataset in self.attacks.items()},
            tuning=tuning.values(),
        )
        return FittedOn(accepted, lineage)


def make_plan(
    clean: Dataset,
    attacks: Mapping[str, Dataset],
    settings: Settings,
    blobs: Blobs,
    earlier: Sequence[tuple[Sequence[Dataset], int]] = (),
) -> Plan:
    """Check that the job makes sense, split its images and store its shards.

    `earlier` holds the datasets and split seed of searches whose sequences are reused, so that no image that trained
    there is tested here.
    """
    check_attack_names(list(attacks))
    datasets = [clean, *attacks.values()]
    channels = 3 if any(dataset.colour for dataset in datasets) else 1
    filters, features = breeder_for(settings, channels).parts()
    check_comparable(clean, attacks, blobs)
    parts = split(datasets, blobs, settings.split_seed, earlier)
    for name, part in zip(["clean", *attacks], parts, strict=True):
        if len(np.unique(part[part < FOLDS])) < 2 or TEST not in part:
            raise SiptsError(f"The {name} set has too few distinct images to both train and test; add more.")

    training = [np.where(part < FOLDS, part, np.uint8(UNUSED)) for part in parts]
    enough_clean = max(tuning.FITTED_IMAGES, round(tuning.ENOUGH_FALSE_ALARMS / settings.fpr))
    plenty = _count(training[0]) >= max(tuning.PLENTY_OF_CLEAN, tuning.FEWEST_FALSE_ALARMS / settings.fpr)
    spare = _count(training[0]) // tuning.RESERVED_ONE_IN if plenty else 0
    reserve = _spread(training[0], min(spare, enough_clean))
    training[0] = np.where(reserve == UNUSED, training[0], np.uint8(UNUSED))
    sample = [
        _spread(training[0], tuning.FITTED_IMAGES if spare else enough_clean),
        *(_spread(part, tuning.FITTED_IMAGES) for part in training[1:]),
    ]

    def shards(chosen: Sequence[Parts]) -> tuple[str, ...]:
        return cut([group.dataset for group in groups], chosen, channels, settings.shard_size, blobs)

    groups = [Group(dataset=dataset, attack=label) for label, dataset in zip([None, *attacks], datasets, strict=True)]
    if settings.tolerant:
        every = tuple(PROCESSING.names())
        disguises = tuple(kind for kind in every if PROCESSING[kind].rarity_as_disguise is not None)
        for number, group in enumerate(groups.copy()):
            kinds, most = (disguises, tuning.COPIED_ATTACKED) if group.attack else (every, tuning.COPIED_CLEAN)
            copied = _spread(sample[number], most)
            copies = make_dataset(_copies(group.dataset, copied, kinds, channels, blobs), blobs)
            groups.append(Group(dataset=copies, attack=group.attack, processing=kinds))
            sample.append(copied[copied != UNUSED].repeat(len(kinds)))
        # Fitness needs only one copy of each clean image, and the kinds take turns.
        image, kind = np.divmod(np.arange(len(sample[len(datasets)])), len(every))
        training.append(np.where(image % len(every) == kind, sample[len(datasets)], np.uint8(UNUSED)))
    return Plan(
        groups=tuple(groups),
        fingerprints=fingerprints(filters, features),
        channels=channels,
        search=shards(training),
        search_images=sum(map(_count, training)),
        sample=shards(sample),
        reserve=shards([reserve]) if spare else (),
        test=shards([np.where(part == TEST, part, np.uint8(UNUSED)) for part in parts]),
    )


def check_attack_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= MAX_ATTACKS:
        raise SiptsError(f"Give from 1 to {MAX_ATTACKS} attacks, not {len(names)}.")
    for name in names:
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise SiptsError(f"An attack's name must be 1 to {MAX_NAME} printable characters, unlike {name!r:.120}.")


def _count(parts: Parts) -> int:
    return int((parts != UNUSED).sum())


def _spread(parts: Parts, most: int) -> Parts:
    """At most so many of the images, evenly spaced, because a dataset is often stored class by class."""
    used = np.flatnonzero(parts != UNUSED)
    count = min(most, len(used))
    kept = used[np.arange(count) * len(used) // max(count, 1)]
    out = np.full_like(parts, UNUSED)
    out[kept] = parts[kept]
    return out


def _copies(dataset: Dataset, parts: Parts, kinds: Sequence[str], channels: int, blobs: Blobs) -> Iterator[Batch]:
    scratch: dict[str, bytes] = {}
    for piece in pieces(scratch, cut([dataset], [parts], channels, None, scratch)):
        for images in piece.load(blobs):
            yield Batch(processed_copies(images, kinds), [f"{kind} copy" for kind in kinds] * len(images))
