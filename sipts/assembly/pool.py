"""Which members enter the pool, and which attacks each covers. Both go by out-of-fold figures."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, sequences, tuning
from sipts.assembly.fitting import FittedCandidates
from sipts.detector.members import Logits


def log_loss(harmless: Logits, attacked: Logits) -> NDArray[np.float32]:
    """Over the last axis. Unlike recall it is smooth, and still tells members apart when they miss nothing."""
    return _softplus(harmless).mean(-1) + _softplus(-attacked).mean(-1)


def _softplus(x: Logits) -> Logits:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def choose_pool(fitted: FittedCandidates, pinned: Collection[int], allowed: Collection[int]) -> list[int]:
    """For each attack its best member, then the different ones that help that team most."""
    pool, candidates = set(pinned), sorted(allowed)
    price = 1 + tuning.COST_OF_A_MEMBER * np.array([sequences.cost(fitted.members[m].sequence) for m in candidates])
    for number, attack in enumerate(fitted.attacks):
        logits = fitted.logits[candidates, number]
        harmless, attacked = logits[:, fitted.images.harmless], logits[:, fitted.images.as_given(attack)]
        unit = _standardised(harmless)
        team: list[int] = []
        while len(team) < min(tuning.MEMBERS_PER_ATTACK, len(candidates)):
            loss = price * log_loss(*((side + side[team].sum(0)) / (len(team) + 1) for side in (harmless, attacked)))
            alike = (unit @ unit[team].T).max(1, initial=0) > tuning.ALIKE_MEMBERS
            team.append(min(set(range(len(candidates))) - set(team), key=lambda m: (alike[m], loss[m], m)))
        pool.update(candidates[m] for m in team)
    return sorted(pool)


def _standardised(rows: Logits) -> Logits:
    centred = rows - rows.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-9))


def coverage(fitted: FittedCandidates, pool: list[int], fpr: float) -> tuple[NDArray[np.bool_], list[int]]:
    """Which attacks each of the pool's members votes on, and the attacks that none of them truly covers.

    An attack that is left uncovered still gets the votes of the pool's best members for it.
    """
    images, votes, uncovered = fitted.images, [], []
    for number, attack in enumerate(fitted.attacks):
        clean, attacked = (fitted.logits[:, number][:, side] for side in (images.harmless, images.as_given(attack)))
        recall = np.array([metrics.recall_at(*pair, fpr) for pair in zip(clean, attacked, strict=True)])
        votes.append(recall[pool] >= _near(recall[pool].max(), attacked.shape[1]))
        if recall[pool].max() < max(_near(recall.max(), attacked.shape[1]), tuning.USEFUL_RECALL):
            uncovered.append(number)
    return np.stack(votes, axis=1), uncovered


def _near(recall: float, images: int) -> float:
    return recall - tuning.NEAR_THE_BEST - 2 * np.sqrt(recall * (1 - recall) / images)
