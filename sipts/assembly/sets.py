"""Which covering sets a SIPTS draws from, and how large they are."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.detector.members import Logits, Sets, fuse
from sipts.methods.sample import Sample

MOST_SETS = 128
USUAL_SIZE = 4
"""Larger sets are tried only while no smaller one covers every attack."""

LISTED = 100_000
"""Beyond so many combinations a random sample stands in for them, and their count is an estimate."""

MEASURED = 600
SLACK = 0.003
"""How far below the best set's mean recall, beyond its standard error, a set may be and still be drawn."""

MEMBER_PRICE = 0.001
VARIETY_PRIZE = 0.0005
"""The recall that one more member in a set must gain, and that may be given up for twice as many sets."""


@dataclass(frozen=True)
class Choice:
    sets: Sets
    covering: int
    worth: float


def choose_sets(
    logits: Logits, votes: NDArray[np.bool_], sample: Sample, fpr: float, pinned: Collection[int], size: int | None
) -> Choice | None:
    """The best size and its best sets. Unless no other will do, a set leaves some member out, so there is a draw."""
    pool = len(votes)
    choices: list[Choice] = []
    for count in (n for n in range(1, pool + 1) if size in (n, None)):
        if choices and (count > USUAL_SIZE or count == pool):
            break
        sets, covering = _covering(votes, count)
        if len(sets) and all(member in sets for member in pinned):
            merits = _merits(logits, votes, sets, sample, fpr)
            kept = _spread(sets, merits, SLACK + _noise(merits.max(), sample), pinned)
            worth = merits[kept].mean() - MEMBER_PRICE * count + VARIETY_PRIZE * math.log2(len(kept))
            choices.append(Choice(sets[kept], covering, worth))
    return max(choices, key=lambda choice: choice.worth, default=None)


def _covering(votes: NDArray[np.bool_], size: int) -> tuple[Sets, int]:
    """Up to MEASURED of the sets that cover every attack, and how many there are."""
    rng, combinations = np.random.default_rng(0), math.comb(len(votes), size)
    if combinations <= LISTED:
        sets = np.array(list(itertools.combinations(range(len(votes)), size)), np.int64).reshape(-1, size)
    else:
        sets = np.unique(np.sort(rng.random((LISTED, len(votes))).argsort(1)[:, :size]), axis=0)
    covering = sets[np.all(votes[sets].any(1), axis=1)]
    return rng.permutation(covering)[:MEASURED], len(covering) * combinations // max(len(sets), 1)


def _merits(logits: Logits, votes: NDArray[np.bool_], sets: Sets, sample: Sample, fpr: float) -> NDArray[np.float64]:
    """Each set's mean recall over attacks. Budgets around the real one are averaged, so one image cannot sway it."""
    attacked = ~sample.harmless
    shares = 1 / (sample.attacks * np.bincount(sample.sets)[sample.sets[attacked]])
    harmless = np.sort(fuse(logits.compress(~attacked, axis=2), votes, sets), axis=1)
    scores = fuse(logits.compress(attacked, axis=2), votes, sets)
    ranks = [-1 - int(min(budget, 0.99) * harmless.shape[1]) for budget in (fpr / 2, fpr, 2 * fpr)]
    return np.mean([(scores > harmless[:, rank, None]) @ shares for rank in ranks], axis=0).round(9)


def _noise(recall: float, sample: Sample) -> float:
    return math.sqrt(max(recall * (1 - recall), 0) / (~sample.harmless).sum())


def _spread(sets: Sets, merits: NDArray[np.float64], slack: float, pinned: Collection[int]) -> list[int]:
    """The best sets, such that no member is in more than half of a full draw and each pinned one is in some."""
    ranked = np.argsort(-merits, kind="stable").tolist()
    kept: list[int] = []
    uses = np.zeros(sets.max() + 1, int)
    for s in ranked:
        if len(kept) < MOST_SETS and merits[s] >= merits[ranked[0]] - slack and uses[sets[s]].max() < 0.4 * MOST_SETS:
            kept.append(s)
            uses[sets[s]] += 1
    for member in pinned:
        if member not in sets[kept]:
            kept += [s for s in ranked if member in sets[s]][:1]
    return kept
