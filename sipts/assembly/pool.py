"""Which members enter the pool, and which attacks each covers. Both go by out-of-fold figures."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, sequences
from sipts.assembly.study import Study
from sipts.detector.members import Logits

PER_ATTACK = 3
ALIKE = 0.98
"""Members whose scores on clean images correlate beyond this are not really different."""

NEAR = 0.02
"""How far below the best recall, beyond two standard errors, a member still covers an attack."""

USEFUL = 0.5
"""The recall below which no member is said to cover an attack."""


def log_loss(harmless: Logits, attacked: Logits) -> NDArray[np.float32]:
    """Over the last axis. Unlike recall it is smooth, and still tells members apart when they miss nothing."""
    return _softplus(harmless).mean(-1) + _softplus(-attacked).mean(-1)


def _softplus(x: Logits) -> Logits:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def choose_pool(study: Study, pinned: Collection[int], allowed: Collection[int]) -> list[int]:
    """For each attack its best member, then the different ones that help that team most."""
    pool, candidates = set(pinned), sorted(allowed)
    price = 1 + 0.005 * np.array([sequences.cost(study.members[m].sequence) for m in candidates])
    for attack in range(study.sample.attacks):
        logits = study.logits[candidates, attack]
        harmless, attacked = logits[:, study.sample.harmless], logits[:, study.sample.attacked(attack)]
        unit = _standardised(harmless)
        team: list[int] = []
        while len(team) < min(PER_ATTACK, len(candidates)):
            loss = price * log_loss(*((side + side[team].sum(0)) / (len(team) + 1) for side in (harmless, attacked)))
            alike = (unit @ unit[team].T).max(1, initial=0) > ALIKE
            team.append(min(set(range(len(candidates))) - set(team), key=lambda m: (alike[m], loss[m], m)))
        pool.update(candidates[m] for m in team)
    return sorted(pool)


def _standardised(rows: Logits) -> Logits:
    centred = rows - rows.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-9))


def coverage(study: Study, pool: list[int], fpr: float) -> tuple[NDArray[np.bool_], list[int]]:
    """Which attacks each of the pool's members votes on, and the attacks that none of them truly covers.

    An attack that is left uncovered still gets the votes of the pool's best members for it.
    """
    sample, votes, uncovered = study.sample, [], []
    for attack in range(sample.attacks):
        clean, attacked = (study.logits[:, attack][:, images] for images in (sample.harmless, sample.attacked(attack)))
        recall = np.array([metrics.recall_at(*pair, fpr) for pair in zip(clean, attacked, strict=True)])
        votes.append(recall[pool] >= _near(recall[pool].max(), attacked.shape[1]))
        if recall[pool].max() < max(_near(recall.max(), attacked.shape[1]), USEFUL):
            uncovered.append(attack)
    return np.stack(votes, axis=1), uncovered


def _near(recall: float, images: int) -> float:
    return recall - NEAR - 2 * np.sqrt(recall * (1 - recall) / images)
