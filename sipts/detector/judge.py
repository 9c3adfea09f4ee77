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
from sipts.detector.sharing import CHUNK_VALUES, joined, map_images
from sipts.images.batch import Batch, Pixels, Unreadable, is_grey, with_channels
from sipts.kernels import Planes, to_planes
from sipts.methods import METHODS
from sipts.threads import in_parallel

if TYPE_CHECKING:
    from sipts.detector.model import Sipts

SIZE_SLACK = 1.5
"""How many times longer or shorter than any fitted image's an image's sides may be."""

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
        for item, results in map_images(self._score, self.suitable(items)):
            yield item if isinstance(item, Unreadable) else Judged(item.sources, results)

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

    def draw(self, *stacks: Pixels) -> NDArray[np.int64]:
        """Each image's set, by a keyed hash of its pixels.

        SHA-256 alone would take a fifth of a verdict's time, so XXH3 first shortens the pixels, under its own key.
        """
        if len(self.sets) == 1:
            return np.zeros(sum(map(len, stacks)), np.int64)
        short = (xxh3_128_digest(image.data, self._seed) for stack in stacks for image in np.ascontiguousarray(stack))
        hashes = [hashlib.sha256(self._key + digest).digest() for digest in short]
        return np.array([int.from_bytes(hashed[:8]) % len(self.sets) for hashed in hashes], np.int64)

    def set_scores(self, pixels: Pixels) -> NDArray[np.float32]:
        """By set and image: the score that each image would get from every possible draw."""
        return fuse(self.opinions(pixels)[0], self.votes, self.sets)

    def opinions(self, *stacks: Pixels, draws: NDArray[np.int64] | None = None) -> Opinions:
        """Each half by member, attack and image. Given draws, it is zero where a member was not drawn."""
        method, count = METHODS[self._model.method], sum(map(len, stacks))
        planes = [method.original(to_planes(stack)) for stack in stacks]
        opinions = np.zeros((2, *self.votes.shape, count), np.float32)
        wanted = np.ones((len(self.votes), count), bool) if draws is None else self._holds.take(draws, axis=1)
        flags = wanted.tolist()

        def consult(member: int) -> None:
            steps, everywhere = self._steps[member], all(flags[member])
            chosen = planes if everywhere else _chosen(planes, wanted[member])
            features = joined([method.features(stack, sequences.apply(steps, stack)) for stack in chosen])
            where = slice(None) if everywhere else wanted[member]
            opinions[:, member][..., where] = self._model.members[member].opinion(features)

        members = [member for member, row in enumerate(flags) if any(row)]
        in_parallel(consult, members, worthwhile=stacks[0].size > 2 * CHUNK_VALUES)
        return opinions

    def _score(self, stacks: list[Pixels]) -> NDArray[Any]:
        draws = self.draw(*stacks)
        logits, likeness = self.opinions(*stacks, draws=draws)
        out = np.empty(len(draws), RESULT)
        out["draw"], out["attack"] = draws, likeness.sum(0).argmax(0)
        if len(draws) < len(self.sets):
            out["score"] = fuse(logits, self.votes, self.sets[draws]).diagonal()
        else:
            out["score"] = fuse(logits, self.votes, self.sets)[draws, np.arange(len(draws))]
        return out

    def size_problem(self, height: int, width: int) -> str | None:
        ranges = self._model.short_side, self._model.long_side
        sides = zip(sorted((height, width)), ranges, strict=True)
        if all(least / SIZE_SLACK <= side <= most * SIZE_SLACK for side, (least, most) in sides):
            return None
        fitted = " to ".join(dict.fromkeys(f"{long}×{short}" for short, long in zip(*ranges, strict=True)))
        return f"its size, {width}×{height}, is far from the {fitted} that this SIPTS was fitted on"


def _chosen(stacks: list[Planes], mask: NDArray[np.bool_]) -> Iterator[Planes]:
    """What a mask over all the images leaves of each stack."""
    flags, start = mask.tolist(), 0
    for stack in stacks:
        part = slice(start, start := start + len(stack))
        if any(flags[part]):
            yield stack if all(flags[part]) else stack[mask[part]]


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
