"""Scores images: draws a set for each, and applies only that set's members."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from sipts import sequences
from sipts.detector.members import Member, MemberScores, fuse
from sipts.detector.thread_loads import LOAD_VALUES, map_images
from sipts.features import FEATURE_SETS, Features
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.kernels import Planes, to_planes
from sipts.threads import in_parallel

RESULT = np.dtype([("score", np.float64), ("draw", np.int64), ("attack", np.int64)])
"""The attack is the likeliest one, should the image be flagged."""


class ScoredBatch(NamedTuple):
    sources: Sequence[str]
    results: NDArray[Any]


class Scorer:
    """Takes images that the SIPTS accepts."""

    def __init__(
        self, members: Sequence[Member], sets: Sequence[Sequence[int]], attacks: Sequence[str], key: bytes
    ) -> None:
        self._members = members
        self._steps = [sequences.parse(member.sequence) for member in members]
        self._features = [FEATURE_SETS[member.features] for member in members]
        mixed = hashlib.sha256(key).digest()
        self._key, self._seed = mixed[:24], int.from_bytes(mixed[24:])
        self.sets = np.array(sets, np.int64)
        self.set_names = [tuple(members[m].name for m in chosen) for chosen in sets]
        self.votes = np.array([[attack in member.covers for attack in attacks] for member in members])
        self._holds = np.array([[m in chosen for chosen in sets] for m in range(len(members))])

    def __call__(self, items: Iterable[Batch | Unreadable]) -> Iterator[ScoredBatch | Unreadable]:
        """Score a stream, in its order."""
        for item, results in map_images(self._score, items):
            yield item if isinstance(item, Unreadable) else ScoredBatch(item.sources, results)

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
        return fuse(self.member_scores(pixels)[0], self.votes, self.sets)

    def member_scores(self, *stacks: Pixels, draws: NDArray[np.int64] | None = None) -> MemberScores:
        """Each half by member, attack and image. Given draws, it is zero where a member was not drawn."""
        planes, count = [to_planes(stack) for stack in stacks], sum(map(len, stacks))
        views = {view: list(map(view, planes)) for view in {features.view for features in self._features}}
        scores = np.zeros((2, *self.votes.shape, count), np.float32)
        wanted = np.ones((len(self.votes), count), bool) if draws is None else self._holds.take(draws, axis=1)
        flags = wanted.tolist()

        def consult(member: int) -> None:
            steps, features, everywhere = self._steps[member], self._features[member], all(flags[member])
            chosen = views[features.view] if everywhere else _chosen(views[features.view], wanted[member])
            found = Features.joined([features.of(stack, sequences.apply(steps, stack)) for stack in chosen])
            where = slice(None) if everywhere else wanted[member]
            scores[:, member][..., where] = self._members[member].scores(found)

        members = [member for member, row in enumerate(flags) if any(row)]
        in_parallel(consult, members, worthwhile=stacks[0].size > 2 * LOAD_VALUES)
        return scores

    def _score(self, stacks: list[Pixels]) -> NDArray[Any]:
        draws = self.draw(*stacks)
        logits, likeness = self.member_scores(*stacks, draws=draws)
        out = np.empty(len(draws), RESULT)
        out["draw"], out["attack"] = draws, likeness.sum(0).argmax(0)
        if len(draws) < len(self.sets):
            out["score"] = fuse(logits, self.votes, self.sets[draws]).diagonal()
        else:
            out["score"] = fuse(logits, self.votes, self.sets)[draws, np.arange(len(draws))]
        return out


def _chosen(stacks: list[Planes], mask: NDArray[np.bool_]) -> Iterator[Planes]:
    """What a mask over all the images leaves of each stack."""
    flags, start = mask.tolist(), 0
    for stack in stacks:
        part = slice(start, start := start + len(stack))
        if any(flags[part]):
            yield stack if all(flags[part]) else stack[mask[part]]
