"""The one task, a sequence on a shard, and the caches that make it cheap. Every back end runs this code."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from sipts import fingerprints, sequences
from sipts.copies.processing import PROCESSING
from sipts.engine.shards import Group, Piece, Shard
from sipts.features import FEATURE_SETS, Features
from sipts.fitness import FITNESS
from sipts.images.batch import Pixels
from sipts.images.chunks import Blobs
from sipts.kernels import BLOCK_VALUES, Planes, to_planes
from sipts.sequences import Steps
from sipts.threads import in_parallel

CACHE_BYTES = 512 << 20
WORTH_KEEPING = 4
"""The cost from which a filter's output is kept for later sequences that start the same way."""

FEATURES = "features"

View = Callable[[Planes], Planes]


class Task(NamedTuple):
    """All plain text, and all that its result depends on apart from the code."""

    kind: str
    """FEATURES, or the name of the fitness whose statistics are wanted."""
    features: str
    sequence: str
    shard: str

    def fingerprints(self) -> fingerprints.Fingerprints:
        """Of the code that it runs here."""
        ours = fingerprints.fingerprints(sequences.names(self.sequence), [self.features], {self.kind} & FITNESS.keys())
        return ours | fingerprints.of_plugins(processing=PROCESSING.names())


Result = NDArray[Any]
"""Features as an array, or statistics with one entry for each group in the shard, in order."""

Runner = Callable[[Iterable[Task]], Iterator[tuple[Task, Result]]]
"""Yields each of some distinct tasks once, with its result, in any order. It keeps few results waiting."""


@dataclass(frozen=True)
class _Loaded:
    """A shard's images in blocks that fit the processor's cache, and each group's number of blocks and folds."""

    blocks: list[Planes]
    groups: list[tuple[int, NDArray[np.uint8]]]


def _bytes_in(blocks: list[Planes]) -> int:
    return sum(block.nbytes for block in blocks)


class Evaluator:
    """Runs tasks, from any number of threads, holding at most `cache_bytes` of images between them."""

    def __init__(self, blobs: Blobs, cache_bytes: int = CACHE_BYTES) -> None:
        self._blobs = blobs
        shards: LRUCache[Any, _Loaded] = LRUCache(cache_bytes * 0.6, lambda loaded: _bytes_in(loaded.blocks))
        self._shard = cached(shards, condition=threading.Condition())(self._load)
        self._prefixes: LRUCache[tuple[View, str, Steps], list[Planes]] = LRUCache(cache_bytes * 0.4, _bytes_in)
        self._lock = threading.Lock()

    def __call__(self, task: Task) -> Result:
        features = FEATURE_SETS[task.features]
        shard = self._shard(features.view, task.shard)
        pairs = zip(shard.blocks, self._filtered(task, features.view, shard.blocks), strict=True)
        if task.kind == FEATURES:
            return Features.joined([features.of(*pair) for pair in pairs]).to_array()
        statistics = FITNESS[task.kind].statistics
        return np.stack([statistics(features, itertools.islice(pairs, count), folds) for count, folds in shard.groups])

    def _filtered(self, task: Task, view: View, blocks: list[Planes]) -> Iterator[Planes]:
        steps, done = sequences.parse(task.sequence), 0
        keepable = _bytes_in(blocks) <= self._prefixes.maxsize / 4
        first = FITNESS[task.kind].WORTH_KEEPING_FIRST if task.kind in FITNESS else WORTH_KEEPING
        stops = [n for n, step in enumerate(steps, 1) if keepable and step.cost >= (WORTH_KEEPING if n > 1 else first)]
        with self._lock:
            for stop in stops:
                if kept := self._prefixes.get((view, task.shard, steps[:stop])):
                    blocks, done = kept, stop
        for stop in (stop for stop in stops if stop > done):
            blocks, done = [sequences.apply(steps[done:stop], block) for block in blocks], stop
            with self._lock:
                self._prefixes[view, task.shard, steps[:stop]] = blocks
        return (sequences.apply(steps[done:], block) for block in blocks)

    def _load(self, view: View, name: str) -> _Loaded:
        shard, loaded = Shard.load(self._blobs, name), _Loaded([], [])
        for number, alike in itertools.groupby(shard.pieces, key=lambda piece: piece.group):
            pieces, group = list(alike), shard.groups.get(number, Group())
            make = functools.partial(self._images, group, shard.channels)
            # Other threads are waiting for this shard, so their cores are free to help with the slow kind.
            images = in_parallel(make, pieces, worthwhile=bool(group.copying or group.pipeline))
            blocks = [view(to_planes(block)) for block in _blocks(itertools.chain.from_iterable(images))]
            loaded.blocks.extend(blocks)
            loaded.groups.append((len(blocks), np.concatenate([p.chosen()[1] for p in pieces]).repeat(group.each)))
        return loaded

    def _images(self, group: Group, channels: int, piece: Piece) -> list[Pixels]:
        return [image for run in piece.load(self._blobs) for image in group.images(*run, channels)]


def _blocks(stream: Iterable[Pixels]) -> Iterator[Pixels]:
    for shape, alike in itertools.groupby(stream, key=np.shape):
        while images := list(itertools.islice(alike, max(BLOCK_VALUES // int(np.prod(shape)), 1))):
            yield np.array(images)
