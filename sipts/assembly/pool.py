"""Which members enter the pool, and in which teams each votes. Both go by out-of-fold figures."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, sequences, tuning
from sipts.assembly.fitting import FittedCandidates
from sipts.copies.synthetic import SYNTHETIC
from sipts.detector.members import Logits
from sipts.detector.voting_teams import Team
from sipts.image_roles import ImageRoles, Mask


class Target(NamedTuple):
    """What a team is to catch."""

    name: str
    attack: int
    images: Mask
    required: bool = False
    """Whether it has a team even if every member misses it."""
    worth: float = 1


def targets_in(images: ImageRoles) -> list[Target]:
    """Those that may go without a team come first."""
    plain, encoded = images.having(processing=None), ~images.having(processing=None)
    forms = {"": plain, " (encoded)": encoded}
    targets = [
        *(
            Target(f"{name} (encoded)", n, images.having(attack=name) & encoded, worth=tuning.WORTH_OF_ENCODED)
            for n, name in enumerate(images.attacks)
        ),
        *(
            Target(f"synthetic {name}{form}", 0, images.having(synthetic=name) & mask, worth=tuning.WORTH_OF_SYNTHETIC)
            for name in SYNTHETIC
            for form, mask in forms.items()
        ),
        *(Target(name, n, images.as_given(name), required=True) for n, name in enumerate(images.attacks)),
    ]
    return [target for target in targets if target.images.any()]


def shares_of_recall(targets: Sequence[Target]) -> NDArray[np.float64]:
    """How much of the mean recall each image is worth."""
    return np.average([t.images / t.images.sum() for t in targets], axis=0, weights=[t.worth for t in targets])


def log_loss(harmless: Logits, attacked: Logits) -> NDArray[np.float32]:
    """Over the last axis. Unlike recall it is smooth, and still tells members apart when they miss nothing."""
    return _softplus(harmless).mean(-1) + _softplus(-attacked).mean(-1)


def _softplus(x: Logits) -> Logits:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def choose_pool(fitted: FittedCandidates, pinned: Collection[int], allowed: Collection[int]) -> list[int]:
    """For each team its best member, then the different ones that help it most."""
    pool, candidates, harmless_images = set(pinned), sorted(allowed), fitted.images.harmless
    price = 1 + tuning.COST_OF_A_MEMBER * np.array([sequences.cost(fitted.members[m].sequence) for m in candidates])
    for target in targets_in(fitted.images):
        logits = fitted.logits[candidates, target.attack]
        harmless, attacked = logits[:, harmless_images], logits[:, target.images]
        unit = _standardised(harmless)
        team: list[int] = []
        while len(team) < min(tuning.MEMBERS_PER_TEAM, len(candidates)):
            loss = price * log_loss(*((side + side[team].sum(0)) / (len(team) + 1) for side in (harmless, attacked)))
            alike = (unit @ unit[team].T).max(1, initial=0) > tuning.ALIKE_MEMBERS
            team.append(min(set(range(len(candidates))) - set(team), key=lambda m: (alike[m], loss[m], m)))
        pool.update(candidates[m] for m in team)
    return sorted(pool)


def _standardised(rows: Logits) -> Logits:
    centred = rows - rows.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + np.float32(1e-9))


def choose_teams(logits: Logits, rules: Sequence[str], images: ImageRoles, fpr: float) -> list[Team]:
    """Given the pool's logits and kinds of rule. Voters are about as good as the best, and have its kind of rule."""
    harmless, teams = images.harmless, dict[bytes, Team]()
    for target in targets_in(images):
        scores = logits[:, target.attack]
        recall = np.array([metrics.recall_at(row[harmless], row[target.images], fpr) for row in scores])
        if (best := recall.max()) < tuning.HOPELESS_RECALL and not target.required:
            continue
        near = recall >= best - tuning.NEAR_THE_BEST - 2 * np.sqrt(best * (1 - best) / target.images.sum())
        teammates = np.equal.outer(rules, rules) & near
        # Among equals, one with teammates leads an attack's team, so that there is a draw.
        alone = (teammates.sum(1) < 2) & target.required
        leader = np.lexsort([log_loss(scores[:, harmless], scores[:, target.images]), alone, -recall])[0]
        voters = tuple(np.flatnonzero(teammates[leader]).tolist())
        # A rule may give every attack one score, and then one team serves several targets.
        key = repr(voters).encode() + scores[list(voters)].tobytes()
        catches = (*(teams[key].catches if key in teams else ()), target.name)
        teams[key] = Team(catches=catches, attack=target.attack, voters=voters)
    return list(teams.values())
