"""Runs a SIPTS on images: checks that they suit it, draws a set for each, and applies only that set's members."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from sipts import sequences
from sipts.detector.members import Opinions, fuse
from sipts.images.batch import Batch, Pixels, Unreadable, is_grey, with_channels
from sipts.kernels import BLOCK_VALUES, Planes, to_planes
from sipts.methods import METHODS
from sipts.threads import cores, even_slices, in_parallel

if TYPE_CHECKING:
    from sipts.detector.model import Sipts

SIZE_SLACK = 1.5
"""How many times longer or shorter than any fitted image's an image's sides may be."""

CHUNK_VALUES = 4 * BLOCK_VALUES
"""About how much of a batch a thread takes at a time. A far larger image is shared among threads by member."""

GROUP_ITEMS = 2048

RESULT = np.dtype([("score", np.float64), ("draw", np.int64), ("attack", np.int64)])
"""The attack is the likeliest one, should the image be flagged."""


class Judged(NamedTuple):
    sources: Sequence[str]
    results: NDArray[Any]


class Judge:
    def __init__(self, model: "Sipts", secret: str) -> None:
        self._model = model
        self._steps = [sequences.parse(member.sequence) for member in model.members]
        mixed = hashlib.sha256(model.key.encode() + secret.encode(errors="surrogateescape")).digest()
        self._key, self._seed = mixed[:24], int.from_bytes(mixed[24:])
        self.sets = np.array(model.sets, np.int64)
        self.set_names = [tuple(model.members[m].sequence for m in chosen) for chosen in model.sets]
        self.votes = np.array([[attack in member.covers for attack in model.attacks] for member in model.members])
        self._holds = np.array([[m in chosen for chosen in model.sets] for m in range(len(model.members))])

    def __call__(self, items: Iterable[Batch | Unreadable]) -> Iterator[Judged | Unreadable]:
        """Judge a stream, in its order."""
        for group in _groups(self.suitable(items)):
            yield from self._judge_together(group)

    def suitable(self, items: Iterable[Batch | Unreadable]) -> Iterator[Batch | Unreadable]:
        """Batches with the fitted number of channels, and an error in place of each image unlike the fitted ones."""
        for item in items:
            if isinstance(item, Unreadable):
                yield item
            elif problem := self.size_problem(*item.pixels.shape[1:3]):
                yield from (Unreadable(source, problem) for source in item.sources)
            elif item.pixels.shape[3] <= self._model.channels:
                yield Batch(with_channels(item.pixels, self._model.channels), item.sources)
            else:
                yield from _grey_ones(item)

    def draw(self, pixels: Pixels) -> NDArray[np.int64]:
        """Each image's set, by a keyed hash of its pixels.

        SHA-256 alone would take a fifth of a verdict's time, so XXH3 first shortens the pixels, under its own key.
        """
        if len(self.sets) == 1:
            return np.zeros(len(pixels), np.int64)
        short = (xxh3_128_digest(image.data, self._seed) for image in np.ascontiguousarray(pixels))
        hashes = b"".join(hashlib.sha256(self._key + digest).digest()[:8] for digest in short)
        return (np.frombuffer(hashes, ">u8") % len(self.sets)).astype(np.int64)

    def set_scores(self, pixels: Pixels) -> NDArray[np.float32]:
        """By set and image: the score that each image would get from every possible draw."""
        return fuse(self.opinions(pixels)[0], self.votes, self.sets)

    def opinions(self, pixels: Pixels, draws: NDArray[np.int64] | None = None) -> Opinions:
        """Each half by member, attack and image. Given draws, it is zero where a member was not drawn."""
        images = METHODS[self._model.method].original(to_planes(pixels))
        opinions = np.zeros((2, *self.votes.shape, len(images)), np.float32)
        wanted = np.ones((len(self.votes), len(images)), bool) if draws is None else self._holds[:, draws]
        step = max(CHUNK_VALUES // images[0].size, 1)
        chosen = {m: wanted[m].nonzero()[0] for m in np.nonzero(wanted.any(1))[0].tolist()}
        blocks = [(m, rows[at : at + step]) for m, rows in chosen.items() for at in range(0, len(rows), step)]

        def run(block: tuple[int, NDArray[np.intp]]) -> None:
            member, rows = block
            some = slice(None) if len(rows) == len(images) else rows
            opinions[:, member][..., some] = self._opinion(member, images[some])

        in_parallel(run, blocks, worthwhile=pixels.size > 2 * CHUNK_VALUES)
        return opinions

    def _judge_together(self, group: list[Batch | Unreadable]) -> list[Judged | Unreadable]:
        """Images of one shape are scored in one piece, wherever in the group they lie, and all share the threads."""
        by_shape: dict[tuple[int, ...], list[Pixels]] = {}
        for batch in group:
            if isinstance(batch, Batch):
                by_shape.setdefault(batch.pixels.shape[1:], []).append(batch.pixels)
        stacks = [np.concatenate(alike) if len(alike) > 1 else alike[0] for alike in by_shape.values()]
        results = [np.empty(len(stack), RESULT) for stack in stacks]
        chunks = [
            (stack[part], result[part])
            for stack, result in zip(stacks, results, strict=True)
            for part in even_slices(len(stack), stack.size / CHUNK_VALUES)
        ]
        worthwhile = sum(stack.size for stack in stacks) > len(chunks) * BLOCK_VALUES // 2
        in_parallel(lambda chunk: self._score(*chunk), chunks, worthwhile)
        left = dict(zip(by_shape, results, strict=True))

        def take(batch: Batch) -> Judged:
            shape = batch.pixels.shape[1:]
            taken, left[shape] = left[shape][: len(batch)], left[shape][len(batch) :]
            return Judged(batch.sources, taken)

        return [take(item) if isinstance(item, Batch) else item for item in group]

    def _score(self, pixels: Pixels, out: NDArray[Any]) -> None:
        out["draw"] = draws = self.draw(pixels)
        logits, likeness = self.opinions(pixels, draws)
        out["attack"] = likeness.sum(0).argmax(0)
        if len(draws) < len(self.sets):
            out["score"] = fuse(logits, self.votes, self.sets[draws]).diagonal()
        else:
            out["score"] = fuse(logits, self.votes, self.sets)[draws, np.arange(len(draws))]

    def _opinion(self, member: int, images: Planes) -> Opinions:
        filtered = sequences.apply(self._steps[member], images)
        return self._model.members[member].opinion(METHODS[self._model.method].features(images, filtered))

    def size_problem(self, height: int, width: int) -> str | None:
        ranges = self._model.short_side, self._model.long_side
        sides = zip(sorted((height, width)), ranges, strict=True)
        if all(least / SIZE_SLACK <= side <= most * SIZE_SLACK for side, (least, most) in sides):
            return None
        fitted = " to ".join(dict.fromkeys(f"{long}×{short}" for short, long in zip(*ranges, strict=True)))
        return f"its size, {width}×{height}, is far from the {fitted} that this SIPTS was fitted on"


def _groups(items: Iterable[Batch | Unreadable]) -> Iterator[list[Batch | Unreadable]]:
    """Enough of the stream at a time to keep every core busy."""
    group: list[Batch | Unreadable] = []
    values, enough = 0, 2 * CHUNK_VALUES * cores()
    for item in items:
        group.append(item)
        values += item.pixels.size if isinstance(item, Batch) else 0
        if len(group) == GROUP_ITEMS or values > enough:
            yield group
            group, values = [], 0
    if group:
        yield group


def _grey_ones(batch: Batch) -> Iterator[Batch | Unreadable]:
    start = 0
    for grey, run in itertools.groupby(is_grey(batch.pixels).tolist()):
        part = slice(start, start := start + len(list(run)))
        if grey:
            yield Batch(with_channels(batch.pixels[part], 1), batch.sources[part])
        else:
            yield from (
                Unreadable(s, "it is in colour, and this SIPTS was fitted on grey images") for s in batch.sources[part]
            )
