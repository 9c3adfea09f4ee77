"""The one task, a sequence on a shard, and the caches that make it cheap. Every back end runs this code."""

import functools
import hashlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from sipts import sequences
from sipts.engine.shards import WorkShard
from sipts.images.batch import Pixels, with_channels
from sipts.images.dataset import Blobs
from sipts.kernels import BLOCK_VALUES, Planes, to_planes
from sipts.methods import METHODS
from sipts.sequences import Steps
from sipts.settings import MethodName

CACHE_BYTES = 512 << 20
WORTH_KEEPING = 4
"""The cost from which a filter's output is kept for later sequences that start the same way."""

Kind = Literal["statistics", "features"]


class Task(NamedTuple):
    """All plain text, and all that its result depends on apart from the code."""

    kind: Kind
    method: MethodName
    sequence: str
    shard: str


Result = NDArray[Any]
"""For features, a row an image. For statistics, one entry for each set in the shard, in order."""

Runner = Callable[[Iterable[Task]], Iterator[tuple[Task, Result]]]
"""Yields each of some distinct tasks once, with its result, in any order. It keeps few results waiting."""


@dataclass(frozen=True)
class _Loaded:
    """A shard's images in blocks that fit the processor's cache, and each set's number of blocks and folds."""

    blocks: list[Planes]
    sets: list[tuple[int, NDArray[np.uint8]]]


def _bytes_in(blocks: list[Planes]) -> int:
    return sum(block.nbytes for block in blocks)


class Evaluator:
    """Runs tasks, from any number of threads, holding at most `cache_bytes` of images between them."""

    def __init__(self, blobs: Blobs, cache_bytes: int = CACHE_BYTES) -> None:
        self._blobs = blobs
        shards: LRUCache[Any, _Loaded] = LRUCache(cache_bytes * 0.6, lambda loaded: _bytes_in(loaded.blocks))
        self._shard = cached(shards, condition=threading.Condition())(self._load)
        self._prefixes: LRUCache[tuple[MethodName, str, Steps], list[Planes]] = LRUCache(cache_bytes * 0.4, _bytes_in)
        self._lock = threading.Lock()

    def __call__(self, task: Task) -> Result:
        method, shard = METHODS[task.method], self._shard(task.method, task.shard)
        pairs = zip(shard.blocks, self._filtered(task, shard.blocks), strict=True)
        if task.kind == "features":
            return np.concatenate([method.features(*pair) for pair in pairs])
        return np.stack([method.statistics(itertools.islice(pairs, count), folds) for count, folds in shard.sets])

    def _filtered(self, task: Task, blocks: list[Planes]) -> Iterator[Planes]:
        steps, done = sequences.parse(task.sequence), 0
        keepable = _bytes_in(blocks) <= self._prefixes.maxsize / 4
        first = METHODS[task.method].WORTH_KEEPING_FIRST
        stops = [n for n, step in enumerate(steps, 1) if keepable and step.cost >= (WORTH_KEEPING if n > 1 else first)]
        with self._lock:
            for stop in stops:
                if kept := self._prefixes.get((task.method, task.shard, steps[:stop])):
                    blocks, done = kept, stop
        for stop in (stop for stop in stops if stop > done):
            blocks, done = [sequences.apply(steps[done:stop], block) for block in blocks], stop
            with self._lock:
                self._prefixes[task.method, task.shard, steps[:stop]] = blocks
        return (sequences.apply(steps[done:], block) for block in blocks)

    def _load(self, method: MethodName, name: str) -> _Loaded:
        shard, loaded = WorkShard.load(self._blobs, name), _Loaded([], [])
        for _, group in itertools.groupby(shard.pieces, key=lambda piece: piece.set):
            pieces = list(group)
            runs = (with_channels(run, shard.channels) for piece in pieces for run in piece.load(self._blobs))
            blocks = list(_blocks(METHODS[method].original(to_planes(run)) for run in runs))
            loaded.blocks.extend(blocks)
            loaded.sets.append((len(blocks), np.concatenate([piece.chosen()[1] for piece in pieces])))
        return loaded


def _blocks(runs: Iterable[Planes]) -> Iterator[Planes]:
    for shape, alike in itertools.groupby(itertools.chain.from_iterable(runs), key=np.shape):
        while images := list(itertools.islice(alike, max(BLOCK_VALUES // int(np.prod(shape)), 1))):
            yield np.array(images)


@functools.cache
def fingerprint(method: MethodName, name: str) -> str:
    """A hash of what this installation computes with one filter, or with "nothing", on fixed images.

    Two machines whose fingerprints differ must not share a job. Raises SiptsError if the filter is not installed.
    """
    hashed, chosen = hashlib.sha256(), METHODS[method]
    values = sequences.find_filter(name).values if name != sequences.NOTHING else ()
    for sequence in [f"{name}:{value}" for value in values] or [name]:
        for channels in (1, 3):
            images = chosen.original(to_planes(_probe(channels)))
            filtered = sequences.apply(sequences.parse(sequence), images)
            statistics = chosen.statistics([(images, filtered)], np.arange(len(images), dtype=np.uint8))
            for array in (filtered, chosen.features(images, filtered), statistics):
                hashed.update(array.tobytes())
    return hashed.hexdigest()[:16]


def _probe(channels: int) -> Pixels:
    """Noise of four strengths, from faint to saturating."""
    noise = np.frombuffer(hashlib.shake_128(b"probe").digest(4 * 19 * 23 * channels), np.int8)
    scaled = noise.reshape(4, 19, 23, channels) * np.array([1, 6, 30, 100])[:, None, None, None] // 64
    return (scaled + 128).clip(0, 255).astype(np.uint8)
