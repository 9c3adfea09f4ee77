"""A job's plan: its datasets, and which images each stage may read. It is made once, when the job is submitted."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sipts.engine.shards import cut, pieces
from sipts.errors import SiptsError
from sipts.frozen import Frozen
from sipts.genetic.breeders import breeder_for
from sipts.images.batch import Batch
from sipts.images.comparable import check_comparable
from sipts.images.dataset import Blobs, Dataset, make_dataset
from sipts.images.processing import DISGUISES, KINDS, processed_copies
from sipts.images.split import FOLDS, TEST, UNUSED, Parts, split
from sipts.settings import Settings

MAX_ATTACKS = 64
MAX_NAME = 100
SAMPLE = 3000
"""The most images of a set that fit a rule. More add nothing to a rule of a hundred weights."""

COPIED, DISGUISED = 1500, 300
"""The most clean images, and the most of each attack, of which processed copies are made."""

PLENTY = 3000
"""From this many clean training images on, some are kept for the threshold alone."""


class Plan(Frozen):
    """The four tuples name the shards of each stage."""

    clean: Dataset
    attacks: dict[str, Dataset]
    copies: tuple[Dataset, ...]
    """For a tolerant job: of the clean set and then of each attack, training images after each kind of harmless
    processing. A copy is in its original's fold."""
    channels: int
    search: tuple[str, ...]
    """The training images, on which fitness is measured."""
    search_images: int
    sample: tuple[str, ...]
    """Those of them on which rules are fitted and members are compared."""
    reserve: tuple[str, ...]
    """Clean images that only set the threshold. Where they are few there are none, and nested folds set it."""
    test: tuple[str, ...]

    @property
    def datasets(self) -> list[Dataset]:
        """In the order of a Sample's sets."""
        return [self.clean, *self.attacks.values(), *self.copies]

    def blob_hashes(self) -> set[str]:
        """The blobs that the plan added to those of the user's datasets."""
        return {*self.search, *self.sample, *self.reserve, *self.test}.union(*map(Dataset.blob_hashes, self.copies))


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
    breeder_for(settings, channels)
    check_comparable(clean, attacks, blobs)
    parts = split(datasets, blobs, settings.split_seed, earlier)
    for name, part in zip(["clean", *attacks], parts, strict=True):
        if len(np.unique(part[part < FOLDS])) < 2 or TEST not in part:
            raise SiptsError(f"The {name} set has too few distinct images to both train and test; add more.")

    training = [np.where(part < FOLDS, part, np.uint8(UNUSED)) for part in parts]
    enough_clean = max(SAMPLE, round(30 / settings.fpr))
    spare = _count(training[0]) // 3 if _count(training[0]) >= max(PLENTY, 6 / settings.fpr) else 0
    reserve = _spread(training[0], min(spare, enough_clean))
    training[0] = np.where(reserve == UNUSED, training[0], np.uint8(UNUSED))
    sample = [
        _spread(training[0], SAMPLE if spare else enough_clean),
        *(_spread(part, SAMPLE) for part in training[1:]),
    ]

    def shards(chosen: Sequence[Parts]) -> tuple[str, ...]:
        return cut(datasets + copies, chosen, channels, settings.shard_size, blobs)

    copies: list[Dataset] = []
    if settings.tolerant:
        for number, dataset in enumerate(datasets):
            kinds, most = (DISGUISES, DISGUISED) if number else (tuple(KINDS), COPIED)
            copied = _spread(sample[number], most)
            copies.append(make_dataset(_copies(dataset, copied, kinds, channels, blobs), blobs))
            sample.append(copied[copied != UNUSED].repeat(len(kinds)))
        # Fitness needs only one copy of each clean image, and the kinds take turns.
        image, kind = np.divmod(np.arange(copies[0].count), len(KINDS))
        training.append(np.where(image % len(KINDS) == kind, sample[len(datasets)], np.uint8(UNUSED)))
    return Plan(
        clean=clean,
        attacks=dict(attacks),
        copies=tuple(copies),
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
