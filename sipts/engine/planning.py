"""Making a job's plan: check that it makes sense, split its images, and choose those of each stage."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sipts import fingerprints, tuning
from sipts.copies.make_copies import CopyRecipe
from sipts.copies.processing import PROCESSING
from sipts.copies.synthetic import SYNTHETIC
from sipts.detector.seen import remember
from sipts.engine.plan import Plan
from sipts.engine.shards import ChosenImages, Group, cut
from sipts.engine.size_outliers import accepted_and_strays
from sipts.errors import SiptsError
from sipts.filters.registry import FILTERS
from sipts.genetic.breeders import breeder_for
from sipts.genetic.evolution import HIDDEN_ATTACKS
from sipts.images.chunks import Blobs
from sipts.images.comparable import check_comparable
from sipts.images.dataset import Dataset, column
from sipts.images.split import FOLDS, TEST, UNUSED, Parts, split
from sipts.methods import METHODS
from sipts.pipeline import Pipeline, Size
from sipts.settings import Settings

MAX_ATTACKS = 64
MAX_NAME = 100

Kinds = tuple[str, ...]
Label = str | None
"""An attack's name, or None for the clean images."""


def make_plan(
    clean: Dataset,
    attacks: Mapping[str, Dataset],
    settings: Settings,
    blobs: Blobs,
    earlier: Sequence[tuple[Sequence[Dataset], int]] = (),
) -> Plan:
    """`earlier` holds the datasets and split seed of searches whose sequences are reused, so that no image that
    trained there is tested here."""
    check_attack_names(list(attacks))
    datasets: dict[Label, Dataset] = {None: clean, **attacks}  # type: ignore[dict-item]
    pipeline = _pipeline_to_apply(settings.pipeline, list(datasets.values()))
    accepted, strays = accepted_and_strays(list(datasets.values()), settings.pipeline, blobs)
    filters, features = tuple(FILTERS.names()), METHODS[settings.method].features
    searched = breeder_for(settings, accepted.channels, filters, features).parts()
    kinds = tuple(PROCESSING[name].name for name in dict.fromkeys(settings.processing)) or tuple(PROCESSING.names())
    kinds = kinds if settings.tolerant else ()
    check_comparable(clean, attacks, blobs)

    training, test = {}, {}
    splits = split(list(datasets.values()), blobs, settings.split_seed, earlier)
    for label, parts, stray in zip(datasets, splits, strays, strict=True):
        training[label], test[label] = _only(parts, (parts < FOLDS) & ~stray), _only(parts, (parts == TEST) & ~stray)
        if len(np.unique(training[label][training[label] != UNUSED])) < 2 or not _count(test[label]):
            raise SiptsError(
                f"The {label or 'clean'} set has too few distinct images to both train and test; add more."
            )
    reserve, fitted_clean = _reserve(training[None], settings.fpr)
    training[None] = _only(training[None], reserve == UNUSED)
    sample = {
        label: _spread(parts, tuning.FITTED_IMAGES if label else fitted_clean) for label, parts in training.items()
    }

    choose = _Chooser(datasets, pipeline, blobs)
    search, fitted = choose.as_given(training), choose.as_given(sample)
    if settings.tolerant:
        search += _copies_for_fitness(choose, sample, kinds)
        fitted += _copies_for_validation(choose, sample, kinds)
    if METHODS[settings.method].tolerant:
        fitted += _copies_for_training(choose, sample, kinds, settings.copies)
        fitted += _synthetic_for_validation(choose, sample[None], kinds)

    def shards(selections: Sequence[ChosenImages]) -> tuple[str, ...]:
        return cut(selections, accepted.channels, settings.shard_size, blobs)

    seen = [choose.digests(label)[parts != UNUSED] for label, parts in (*sample.items(), (None, reserve))]
    return Plan(
        clean=clean,
        attacks=dict(attacks),
        accepted=accepted,
        seen=remember(np.concatenate(seen)),
        filters=filters,
        features=features,
        fingerprints=fingerprints.fingerprints(*searched) | fingerprints.of_plugins(processing=kinds),
        search_images=sum(selection.images for selection in search),
        search=shards(search),
        sample=shards(fitted),
        reserve=shards(choose.as_given({None: reserve})),
        test=shards(choose.as_given(test)),
        test_copies=shards(_copies_for_the_report(choose, test, tuple(PROCESSING.names()))),
        groups=tuple(choose.groups),
    )


def check_attack_names(names: Sequence[str]) -> None:
    if not 1 <= len(names) <= MAX_ATTACKS:
        raise SiptsError(f"Give from 1 to {MAX_ATTACKS} attacks, not {len(names)}.")
    for name in names:
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise SiptsError(f"An attack's name must be 1 to {MAX_NAME} printable characters, unlike {name!r:.120}.")
        if name == HIDDEN_ATTACKS:
            raise SiptsError(f"The name {name} is taken; give the attack another.")


def _pipeline_to_apply(pipeline: Pipeline | None, datasets: Sequence[Dataset]) -> Pipeline | None:
    if not (pipeline and pipeline.changes_size):
        return None
    if not any(dataset.prepared for dataset in datasets):
        return pipeline
    if not all(dataset.prepared for dataset in datasets):
        raise SiptsError("Some of these sets are prepared and others are not, so a search would learn the resize.")
    for height, width, _ in (dataset.sizes.commonest[0] for dataset in datasets):
        if pipeline.prepared(height, width) != (height, width):
            raise SiptsError(
                f"Images of {width}×{height} are marked as prepared, but this pipeline gives another size."
            )
    return None


class _Chooser:
    """Makes selections of a job's datasets, and numbers their groups."""

    def __init__(self, datasets: Mapping[Label, Dataset], pipeline: Pipeline | None, blobs: Blobs) -> None:
        self._datasets, self._pipeline, self._blobs = datasets, pipeline, blobs
        self.groups: list[Group] = []

    def as_given(self, parts: Mapping[Label, Parts]) -> list[ChosenImages]:
        return [self.select(label, chosen) for label, chosen in parts.items()]

    def select(self, label: Label, parts: Parts, copying: CopyRecipe | None = None) -> ChosenImages:
        if (group := Group(attack=label, pipeline=self._pipeline, copying=copying)) not in self.groups:
            self.groups.append(group)
        return ChosenImages(self.groups.index(group), group, self._datasets[label], parts)

    def digests(self, label: Label) -> np.ndarray:
        return column(self._blobs, self._datasets[label], "digest")["digest"]

    def usual_size(self, label: Label) -> Size:
        height, width, _ = self._datasets[label].sizes.commonest[0]
        return (self._pipeline or Pipeline()).prepared(height, width)


def _copies_for_fitness(choose: _Chooser, sample: Mapping[Label, Parts], kinds: Kinds) -> list[ChosenImages]:
    """One of each clean image, and one encoded copy of some attacked ones."""
    encodings = _in_turn([kind for kind in kinds if PROCESSING[kind].encoding])
    copying = {label: CopyRecipe(kinds=encodings if label else _in_turn(kinds), each=1) for label in sample}
    most = {label: tuning.SEARCHED_ATTACKED_COPIES if label else tuning.SEARCHED_CLEAN_COPIES for label in sample}
    return [
        choose.select(label, _spread(sample[label], most[label]), how) for label, how in copying.items() if how.kinds
    ]


def _copies_for_validation(choose: _Chooser, sample: Mapping[Label, Parts], kinds: Kinds) -> list[ChosenImages]:
    """Whole images: the clean ones after every kind of processing, and the attacked ones after one encoding."""
    chosen = [choose.select(None, _spread(sample[None], tuning.COPIED_CLEAN), CopyRecipe(kinds=kinds, each=len(kinds)))]
    if encodings := tuple(kind for kind in kinds if PROCESSING[kind].encoding):
        copying = CopyRecipe(kinds=encodings, each=1)
        chosen += (
            choose.select(label, _spread(parts, tuning.COPIED_ATTACKED), copying)
            for label, parts in sample.items()
            if label
        )
    return chosen


def _copies_for_training(
    choose: _Chooser, sample: Mapping[Label, Parts], kinds: Kinds, copies: int | None
) -> list[ChosenImages]:
    """Tiles of both classes, processed alike, and of clean images with synthetic attacks."""
    in_turn = _in_turn(kinds, unprocessed=tuning.TURNS_UNPROCESSED) if kinds else (None,)

    height, width = choose.usual_size(None)
    pixels = min(height, tuning.TILE_SIDE) * min(width, tuning.TILE_SIDE)
    most_each = copies or max(round(tuning.COPIES_OF_A_TILE * height * width / pixels), tuning.LEAST_COPIES)
    most = min(tuning.MOST_TILES, tuning.MOST_TILE_PIXELS / pixels)

    def tiles(label: Label, share: float, synthetic: str | None = None) -> ChosenImages:
        wanted = min(share * most, most_each * _count(sample[label]) * (share if synthetic else 1))
        wanted = math.ceil(wanted * (1 if kinds else tuning.STRICT_TILES))
        parts = _spread(sample[label], max(wanted, tuning.SYNTHETIC_COPIES))
        copying = CopyRecipe(
            kinds=in_turn, each=math.ceil(wanted / _count(parts)), tiles=True, recolour=not label, synthetic=synthetic
        )
        return choose.select(label, parts, copying)

    attacked = [tiles(label, min(tuning.ATTACKED_TILES / (len(sample) - 1), 0.5)) for label in sample if label]
    return [tiles(None, 1), *attacked, *(tiles(None, tuning.SYNTHETIC_TILES, name) for name in SYNTHETIC)]


def _synthetic_for_validation(choose: _Chooser, clean: Parts, kinds: Kinds) -> list[ChosenImages]:
    parts, encodings = _spread(clean, tuning.SYNTHETIC_COPIES), [kind for kind in kinds if PROCESSING[kind].encoding]
    in_turn = tuple(turn for kind in encodings for turn in (None, kind)) or (None,)
    return [choose.select(None, parts, CopyRecipe(kinds=in_turn, each=1, synthetic=name)) for name in SYNTHETIC]


def _copies_for_the_report(choose: _Chooser, test: Mapping[Label, Parts], kinds: Kinds) -> list[ChosenImages]:
    """Of the images with the lowest digests, as `evaluate` chooses them."""
    selections = []
    for label, parts in test.items():
        ranked = np.lexsort([choose.digests(label), parts == UNUSED])
        lowest = ranked[: tuning.REPORTED_ATTACKED_COPIES if label else tuning.REPORTED_CLEAN_COPIES]
        chosen = _only(parts, np.isin(np.arange(len(parts)), lowest))
        selections.append(choose.select(label, chosen, CopyRecipe(kinds=kinds, each=len(kinds))))
    return selections


def _in_turn(kinds: Sequence[str], unprocessed: int = 0) -> tuple[str | None, ...]:
    """Each as often as its turns, evenly mixed."""
    turns: dict[str | None, int] = {None: unprocessed, **{kind: PROCESSING[kind].turns for kind in kinds}}
    places = [((turn + 0.5) / count, kind) for kind, count in turns.items() for turn in range(count)]
    return tuple(kind for _, kind in sorted(places, key=lambda place: place[0]))


def _reserve(clean: Parts, fpr: float) -> tuple[Parts, int]:
    """The clean training images that are kept for the threshold, and how many of the rest may fit rules."""
    enough = max(tuning.FITTED_IMAGES, round(tuning.ENOUGH_FALSE_ALARMS / fpr))
    if _count(clean) < max(tuning.PLENTY_OF_CLEAN, tuning.FEWEST_FALSE_ALARMS / fpr):
        return _spread(clean, 0), enough
    return _spread(clean, min(_count(clean) // tuning.RESERVED_ONE_IN, enough)), tuning.FITTED_IMAGES


def _only(parts: Parts, keep: np.ndarray) -> Parts:
    return np.where(keep, parts, np.uint8(UNUSED))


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
