"""Scores images: draws a set for each, and applies only that set's members."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from sipts import sequences
from sipts.detector.members import Member, MemberScores
from sipts.detector.share_among_threads import LOAD_VALUES, map_images
from sipts.detector.voting_teams import Team, Voting
from sipts.features import FEATURE_SETS, Features, FeatureSet
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.kernels import Planes, to_planes
from sipts.threads import in_parallel

RESULT = np.dtype([("score", np.float64), ("draw", np.int64), ("attack", np.int64)])
"""The attack is the likeliest one, should the image be flagged."""


class ScoredBatch(NamedTuple):
    sources: Sequence[str]
    results: NDArray[Any]


class _Input(NamedTuple):
    """Features that are computed once, for the members that differ only in their rule."""

    steps: sequences.Steps
    features: FeatureSet
    members: list[int]


class Scorer:
    """Takes images that the SIPTS accepts."""

    def __init__(
        self, members: Sequence[Member], sets: Sequence[Sequence[int]], teams: Sequence[Team], key: bytes
    ) -> None:
        self._members = members
        sharing: dict[tuple[str, str], list[int]] = {}
        for number, member in enumerate(members):
            sharing.setdefault((member.sequence, member.features), []).append(number)
        self._inputs = [_Input(sequences.parse(s), FEATURE_SETS[f], own) for (s, f), own in sharing.items()]
        mixed = hashlib.sha256(key).digest()
        self._key, self._seed = mixed[:24], int.from_bytes(mixed[24:])
        self.sets = np.array(sets, np.int64)
        self.set_names = [tuple(members[m].name for m in chosen) for chosen in sets]
        self.voting = Voting.of(teams, len(members))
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

    def set_scores(self, *stacks: Pixels) -> NDArray[np.float32]:
        """By set and image: the score that each image would get from every possible draw."""
        return self.voting.scores(self.member_scores(*stacks)[0], self.sets)

    def member_scores(self, *stacks: Pixels, draws: NDArray[np.int64] | None = None) -> MemberScores:
        """Each half by member, attack and image. Given draws, it is zero where a member was not drawn."""
        planes, count = [to_planes(stack) for stack in stacks], sum(map(len, stacks))
        views = {view: list(map(view, planes)) for view in {each.features.view for each in self._inputs}}
        scores = np.zeros((2, len(self._members), len(self._members[0].naming), count), np.float32)
        wanted = np.ones((len(self._members), count), bool) if draws is None else self._holds.take(draws, axis=1)
        flags = wanted.tolist()

        def consult(shared: _Input) -> None:
            steps, features, members = shared
            anyone = np.logical_or.reduce(wanted[members])
            chosen = _chosen(views[features.view], anyone)
            found = Features.joined([features.of(stack, sequences.apply(steps, stack)) for stack in chosen])
            for m in members:
                if all(flags[m]):
                    scores[:, m] = self._members[m].scores(found)
                elif any(flags[m]):
                    scores[:, m][..., wanted[m]] = self._members[m].scores(found.only(wanted[m, anyone]))

        needed = [shared for shared in self._inputs if any(any(flags[m]) for m in shared.members)]
        in_parallel(consult, needed, worthwhile=stacks[0].size > 2 * LOAD_VALUES)
        return scores

    def _score(self, stacks: list[Pixels]) -> NDArray[Any]:
        draws = self.draw(*stacks)
        logits, likeness = self.member_scores(*stacks, draws=draws)
        out = np.empty(len(draws), RESULT)
        out["draw"], out["attack"] = draws, likeness.sum(0).argmax(0)
        if len(draws) < len(self.sets):
            out["score"] = self.voting.scores(logits, self.sets[draws]).diagonal()
        else:
            out["score"] = self.voting.scores(logits, self.sets)[draws, np.arange(len(draws))]
        return out


def _chosen(stacks: list[Planes], mask: NDArray[np.bool_]) -> Iterator[Planes]:
    """What a mask over all the images leaves of each stack."""
    flags, start = mask.tolist(), 0
    for stack in stacks:
        part = slice(start, start := start + len(stack))
        if any(flags[part]):
            yield stack if all(flags[part]) else stack[mask[part]]
