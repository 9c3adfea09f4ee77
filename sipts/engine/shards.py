"""A task's shard: chosen images from the stored chunks of a job's datasets, named by the hash of that choice."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field

from sipts import tuning
from sipts.copies.make_copies import CopyRecipe
from sipts.frozen import Frozen
from sipts.image_roles import Role
from sipts.images.batch import Pixels, digests, with_channels
from sipts.images.chunks import Blobs, load_chunk
from sipts.images.dataset import Dataset
from sipts.images.preparing import prepare
from sipts.images.split import UNUSED, Parts
from sipts.pipeline import Pipeline

MIN_VALUES, MAX_VALUES = 8 << 20, 96 << 20
"""A shard's size in pixel values: about 20 ms of work, so that overhead is small, up to a few hundred."""


class Group(Frozen):
    """What some images of one dataset are, and what becomes of them before they are filtered."""

    attack: str | None = None
    stored_kinds: tuple[str, ...] = ()
    """If the dataset itself holds processed copies: the kinds that they take in turn."""
    copying: CopyRecipe | None = None
    pipeline: Pipeline | None = None

    @property
    def each(self) -> int:
        """How many images each stored one gives."""
        return self.copying.each if self.copying else 1

    @property
    def roles(self) -> list[Role]:
        """Those that its images take in turn."""
        if not (copying := self.copying):
            stored = [Role(self.attack, kind, validates=not self.attack) for kind in self.stored_kinds]
            return stored or [Role(self.attack)]
        return [Role(self.attack, kind, copying.synthetic, validates=not copying.tiles) for kind in copying.kinds]

    def turns(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        return self.copying.turns(positions) if self.copying else positions % len(self.roles)

    def images(self, stored: Pixels, positions: NDArray[np.intp], channels: int) -> Iterable[Pixels]:
        """From N×H×W×C stored images at these positions in their dataset."""
        originals, pipeline = with_channels(stored, channels), self.pipeline
        if not self.copying:
            return [prepare(pipeline, image) for image in originals] if pipeline else originals
        places = zip(originals, digests(stored), positions.tolist(), strict=True)
        return [copy for place in places for copy in self.copying.copies(*place, pipeline)]

    def values(self, dataset: Dataset) -> float:
        """About how many pixel values each image of the dataset gives."""
        height, width, _ = dataset.sizes.commonest[0]
        if self.pipeline:
            height, width = self.pipeline.prepared(height, width)
        elif not self.copying:
            return sum(chunk.values for chunk in dataset.chunks) / dataset.count
        side = tuning.TILE_SIDE if self.copying and self.copying.tiles else max(height, width)
        return self.each * min(height, side) * min(width, side) * (3 if dataset.colour else 1)


class Piece(Frozen):
    """Images of one stored chunk, whose first image lies at `start` in its dataset."""

    group: int = Field(validation_alias=AliasChoices("group", "set"))  # Version 1 of the plan has the second.
    stored: str
    start: int
    parts: str
    """A digit for each image of the stored chunk: its fold, TEST, or UNUSED if it is not in this piece."""

    def chosen(self) -> tuple[NDArray[np.intp], Parts]:
        parts = np.frombuffer(self.parts.encode(), np.uint8) - np.uint8(ord("0"))
        return np.flatnonzero(parts != UNUSED), parts[parts != UNUSED]

    def load(self, blobs: Blobs) -> Iterator[tuple[Pixels, NDArray[np.intp]]]:
        """The chosen images in runs of one shape, with their positions in the dataset."""
        chosen, start = self.chosen()[0], 0
        for run in load_chunk(blobs, self.stored):
            within = chosen[(start <= chosen) & (chosen < start + len(run))]
            if len(within):
                yield run[within - start], self.start + within
            start += len(run)


class Shard(Frozen):
    channels: int
    pieces: tuple[Piece, ...]
    groups: dict[int, Group] = Field(default_factory=dict)
    """By number. The images of any other are used as they are stored."""

    @classmethod
    def load(cls, blobs: Blobs, name: str) -> "Shard":
        return cls.model_validate_json(blobs[name])

    def save(self, blobs: Blobs) -> str:
        data = self.model_dump_json(exclude_defaults=True).encode()
        name = hashlib.sha256(data).hexdigest()
        blobs[name] = data
        return name


class ChosenImages(NamedTuple):
    """The images of a dataset whose part is not UNUSED, as the plan's group of this number."""

    number: int
    group: Group
    dataset: Dataset
    parts: Parts

    @property
    def images(self) -> int:
        return int((self.parts != UNUSED).sum()) * self.group.each


def cut(selections: Sequence[ChosenImages], channels: int, size: int | None, blobs: Blobs) -> tuple[str, ...]:
    """Store shards that hold the selections in order: `size` stored images in each, or an even load."""
    loads = [(1.0 if size else s.group.values(s.dataset)) * (s.parts != UNUSED) for s in selections]
    total = sum(load.sum() for load in loads)
    limit = size or max(total, 1) / max(total // np.clip(total / 4, MIN_VALUES, MAX_VALUES), 1)
    groups, names = {selection.number: selection.group for selection in selections}, []
    for _, numbered in itertools.groupby(_numbered_pieces(selections, loads, limit), key=lambda pair: pair[0]):
        within = tuple(piece for _, piece in numbered)
        names.append(
            Shard(channels=channels, pieces=within, groups={p.group: groups[p.group] for p in within}).save(blobs)
        )
    return tuple(names)


def _numbered_pieces(
    selections: Sequence[ChosenImages], loads: Sequence[NDArray[np.float64]], limit: float
) -> Iterator[tuple[int, Piece]]:
    done = 0.0
    for (number, _, dataset, parts), load in zip(selections, loads, strict=True):
        targets = np.where(load > 0, (done + np.cumsum(load) - load) // limit, -1)
        done += load.sum()
        start = 0
        for stored in dataset.chunks:
            here = slice(start, start + stored.count)
            for target in np.unique(targets[here][targets[here] >= 0]):
                digits = np.where(targets[here] == target, parts[here], UNUSED).astype(np.uint8) + ord("0")
                yield int(target), Piece(group=number, stored=stored.hash, start=start, parts=digits.tobytes().decode())
            start += stored.count


def pieces(blobs: Blobs, shards: Iterable[str]) -> Iterator[Piece]:
    for name in shards:
        yield from Shard.load(blobs, name).pieces
