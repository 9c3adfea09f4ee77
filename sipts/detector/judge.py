"""Runs a SIPTS on images: checks that they suit it, draws a set for each, and applies only that set's members."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sipts import sequences
from sipts.detector.members import Logits, Opinions, fuse
from sipts.images.batch import Batch, Pixels, Unreadable, is_grey, with_channels
from sipts.kernels import BLOCK_VALUES, Planes, to_planes
from sipts.methods import METHODS
from sipts.threads import in_parallel

if TYPE_CHECKING:
    from sipts.detector.model import Sipts

SIZE_SLACK = 1.5
"""How many times longer or shorter than any fitted image's an image's sides may be."""

CHUNK_VALUES = 4 * BLOCK_VALUES
"""A thread takes so much of a batch at a time. A larger image is shared among threads by member."""


@dataclass(frozen=True)
class Judged:
    sources: Sequence[str]
    draws: NDArray[np.int64]
    attacks: NDArray[np.intp]
    """The likeliest attack, should the image be flagged."""
    scores: NDArray[np.float64]


class Judge:
    def __init__(self, model: "Sipts", secret: str) -> None:
        self._model = model
        self._steps = [sequences.parse(member.sequence) for member in model.members]
        self._key = hashlib.sha256(model.key.encode() + secret.encode(errors="surrogateescape")).digest()
        self.sets = np.array(model.sets, np.int64)
        self.set_names = [tuple(model.members[m].sequence for m in chosen) for chosen in model.sets]
        self.votes = np.array([[attack in member.covers for attack in model.attacks] for member in model.members])
        self._holds = np.array([[m in chosen for chosen in model.sets] for m in range(len(model.members))])

    def stream(self, items: Iterable[Batch | Unreadable]) -> Iterator[Judged | Unreadable]:
        for item in self.suitable(items):
            yield item if isinstance(item, Unreadable) else self._judge(item)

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
        """Each image's set, by a keyed hash of its pixels."""
        draws = np.zeros(len(pixels), np.int64)
        if len(self.sets) > 1:
            for n, image in enumerate(np.ascontiguousarray(pixels)):
                hashed = hashlib.sha256(self._key)
                hashed.update(image.data)
                draws[n] = int.from_bytes(hashed.digest()[:8]) % len(self.sets)
        return draws

    def set_scores(self, pixels: Pixels) -> NDArray[np.float32]:
        """By set and image: the score that each image would get from every possible draw."""
        return fuse(self.logits(pixels), self.votes, self.sets)

    def logits(self, pixels: Pixels, draws: NDArray[np.int64] | None = None) -> Logits:
        return self.opinions(pixels, draws)[0]

    def opinions(self, pixels: Pixels, draws: NDArray[np.int64] | None = None) -> Opinions:
        """Each half by member, attack and image. Given draws, it is zero where a member was not drawn."""
        images = METHODS[self._model.method].original(to_planes(pixels))
        opinions = np.zeros((2, *self.votes.shape, len(images)), np.float32)
        wanted = np.ones((len(self.votes), len(images)), bool) if draws is None else self._holds[:, draws]
        step = max(BLOCK_VALUES // images[0].size, 1)
        chosen = {m: wanted[m].nonzero()[0] for m in np.nonzero(wanted.any(1))[0].tolist()}
        blocks = [(m, rows[at : at + step]) for m, rows in chosen.items() for at in range(0, len(rows), step)]

        def run(block: tuple[int, NDArray[np.intp]]) -> None:
            member, rows = block
            some = slice(None) if len(rows) == len(images) else rows
            opinions[:, member][..., some] = self._opinion(member, images[some])

        in_parallel(run, blocks, worthwhile=pixels.size > CHUNK_VALUES)
        return opinions

    def _judge(self, batch: Batch) -> Judged:
        # Hashing lets go of the GIL for each image, so threads would spend longer passing it round than hashing.
        judged = Judged(batch.sources, self.draw(batch.pixels), np.empty(len(batch), np.intp), np.empty(len(batch)))

        def run(chunk: slice) -> None:
            draws = judged.draws[chunk]
            logits, likeness = self.opinions(batch.pixels[chunk], draws)
            judged.attacks[chunk] = likeness.sum(0).argmax(0)
            if len(draws) < len(self.sets):
                judged.scores[chunk] = fuse(logits, self.votes, self.sets[draws]).diagonal()
            else:
                judged.scores[chunk] = fuse(logits, self.votes, self.sets)[draws, np.arange(len(draws))]

        step = max(CHUNK_VALUES // batch.pixels[0].size, 1)
        in_parallel(run, [slice(at, at + step) for at in range(0, len(batch), step)])
        return judged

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
