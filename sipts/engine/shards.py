"""A task's shard: chosen images from the stored chunks of a job's datasets, named by the hash of that choice."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, Field

from sipts.frozen import Frozen
from sipts.images.batch import Pixels
from sipts.images.dataset import Blobs, Dataset, load_chunk
from sipts.images.split import UNUSED, Parts

MIN_VALUES, MAX_VALUES = 8 << 20, 96 << 20
"""A shard's size in pixel values: about 20 ms of work, so that overhead is small, up to a few hundred."""


class Piece(Frozen):
    """Images of one stored chunk, whose first image lies at `start` in the dataset of the plan's `group`."""

    group: int = Field(validation_alias=AliasChoices("group", "set"))  # The second is its name in version 1.
    stored: str
    start: int
    parts: str
    """A digit for each image of the stored chunk: its fold, TEST, or UNUSED if it is not in this piece."""

    def chosen(self) -> tuple[NDArray[np.intp], Parts]:
        parts = np.frombuffer(self.parts.encode(), np.uint8) - np.uint8(ord("0"))
        return np.flatnonzero(parts != UNUSED), parts[parts != UNUSED]

    def load(self, blobs: Blobs) -> Iterator[Pixels]:
        """The chosen images, in runs of one shape."""
        chosen, start = self.chosen()[0], 0
        for run in load_chunk(blobs, self.stored):
            within = chosen[(start <= chosen) & (chosen < start + len(run))] - start
            start += len(run)
            if len(within):
                yield run[within]


class Shard(Frozen):
    channels: int
    pieces: tuple[Piece, ...]

    @classmethod
    def load(cls, blobs: Blobs, name: str) -> "Shard":
        return cls.model_validate_json(blobs[name])

    def save(self, blobs: Blobs) -> str:
        data = self.model_dump_json().encode()
        name = hashlib.sha256(data).hexdigest()
        blobs[name] = data
        return name


def cut(
    datasets: Sequence[Dataset], parts: Sequence[Parts], channels: int, size: int | None, blobs: Blobs
) -> tuple[str, ...]:
    """Store shards that hold, in order, every image whose part is not UNUSED: `size` in each, or an even load."""
    loads = [
        np.repeat([1 if size else s.values / s.count for s in dataset.chunks], [s.count for s in dataset.chunks])
        * (chosen != UNUSED)
        for dataset, chosen in zip(datasets, parts, strict=False)
    ]
    total = sum(load.sum() for load in loads)
    limit = size or total / max(total // np.clip(total / 4, MIN_VALUES, MAX_VALUES), 1)
    numbered = _numbered_pieces(datasets, parts, loads, limit)
    return tuple(
        Shard(channels=channels, pieces=tuple(piece for _, piece in group)).save(blobs)
        for _, group in itertools.groupby(numbered, key=lambda pair: pair[0])
    )


def _numbered_pieces(
    datasets: Sequence[Dataset], parts: Sequence[Parts], loads: Sequence[NDArray[np.float64]], limit: float
) -> Iterator[tuple[int, Piece]]:
    done = 0.0
    for number, load in enumerate(loads):
        targets = np.where(load > 0, (done + np.cumsum(load) - load) // limit, -1)
        done += load.sum()
        start = 0
        for stored in datasets[number].chunks:
            here = slice(start, start + stored.count)
            for target in np.unique(targets[here][targets[here] >= 0]):
                digits = np.where(targets[here] == target, parts[number][here], UNUSED).astype(np.uint8) + ord("0")
                yield int(target), Piece(group=number, stored=stored.hash, start=start, parts=digits.tobytes().decode())
            start += stored.count


def pieces(blobs: Blobs, shards: Iterable[str]) -> Iterator[Piece]:
    for name in shards:
        yield from Shard.load(blobs, name).pieces
