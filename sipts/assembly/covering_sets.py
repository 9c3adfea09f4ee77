"""Which covering sets a SIPTS draws from, and how large they are."""

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.assembly.pool import shares_of_recall, targets_in
from sipts.detector.members import Logits, Sets
from sipts.detector.voting_teams import Voting
from sipts.image_roles import ImageRoles


@dataclass(frozen=True)
class DrawnSets:
    sets: Sets
    covering: int
    worth: float


def choose_sets(
    logits: Logits, voting: Voting, images: ImageRoles, fpr: float, pinned: Collection[int], size: int | None
) -> DrawnSets | None:
    """The best size and its best sets. Unless no other will do, a set leaves some member out, so there is a draw."""
    pool, votes = len(logits), voting.votes
    usual = tuning.USUAL_SET_SIZE + min(votes[:, votes.sum(0) == 1].any(1).sum(), tuning.LONE_VOTERS)
    options: list[DrawnSets] = []
    for count in (n for n in range(1, pool + 1) if size in (n, None)):
        if options and (count > usual or count == pool):
            break
        sets, covering = _covering(voting.votes, count)
        if len(sets) and all(member in sets for member in pinned):
            merits = _merits(logits, voting, sets, images, fpr)
            kept = _spread(sets, merits, tuning.SET_SLACK + _noise(merits.max(), images), pinned)
            worth = merits[kept].mean() - tuning.MEMBER_PRICE * count + tuning.VARIETY_PRIZE * math.log2(len(kept))
            options.append(DrawnSets(sets[kept], covering, worth))
    return max(options, key=lambda option: option.worth, default=None)


def _covering(votes: NDArray[np.bool_], size: int) -> tuple[Sets, int]:
    """Some of the sets that cover every attack, and how many there are."""
    rng, combinations = np.random.default_rng(0), math.comb(len(votes), size)
    if combinations <= tuning.LISTED_SETS:
        sets = np.array(list(itertools.combinations(range(len(votes)), size)), np.int64).reshape(-1, size)
    else:
        sets = np.unique(np.sort(rng.random((tuning.LISTED_SETS, len(votes))).argsort(1)[:, :size]), axis=0)
    covering = sets[np.all(votes[sets].any(1), axis=1)]
    return rng.permutation(covering)[: tuning.MEASURED_SETS], len(covering) * combinations // max(len(sets), 1)


def _merits(logits: Logits, voting: Voting, sets: Sets, images: ImageRoles, fpr: float) -> NDArray[np.float64]:
    """Each set's mean recall over the targets. Budgets near the real one are averaged, so no one image sways it."""
    attacked = ~images.harmless
    shares = shares_of_recall(targets_in(images))[attacked]
    harmless = np.sort(voting.scores(logits.compress(~attacked, axis=2), sets), axis=1)
    scores = voting.scores(logits.compress(attacked, axis=2), sets)
    ranks = [-1 - int(min(budget, 0.99) * harmless.shape[1]) for budget in (fpr / 2, fpr, 2 * fpr)]
    return np.mean([(scores > harmless[:, rank, None]) @ shares for rank in ranks], axis=0).round(9)


def _noise(recall: float, images: ImageRoles) -> float:
    return math.sqrt(max(recall * (1 - recall), 0) / (~images.harmless).sum())


def _spread(sets: Sets, merits: NDArray[np.float64], slack: float, pinned: Collection[int]) -> list[int]:
    """The best sets, such that no member is in too much of a full draw and each pinned one is in some."""
    ranked = np.argsort(-merits, kind="stable").tolist()
    kept: list[int] = []
    uses = np.zeros(sets.max() + 1, int)
    for s in ranked:
        room = len(kept) < tuning.MOST_SETS and uses[sets[s]].max() < tuning.MOST_SHARE_OF_SETS * tuning.MOST_SETS
        allowance = slack if len(kept) >= tuning.FEWEST_SETS else max(slack, tuning.NEAR_THE_BEST)
        if room and merits[s] >= merits[ranked[0]] - allowance:
            kept.append(s)
            uses[sets[s]] += 1
    for member in pinned:
        if member not in sets[kept]:
            kept += [s for s in ranked if member in sets[s]][:1]
    return kept
