"""Fitting candidates on a job's training sample, and keeping every image's out-of-fold scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, tuning
from sipts.assembly.suspect_clean_images import Suspects
from sipts.candidates import Candidate
from sipts.detector.members import Logits, Member, MemberScores, Validation, likeness
from sipts.features import FEATURE_SETS
from sipts.image_roles import ImageRoles, Mask
from sipts.metrics import Scores
from sipts.rules import RULES, Training


@dataclass(frozen=True)
class FittedCandidates:
    images: ImageRoles
    members: tuple[Member, ...]
    scores: MemberScores
    """Each half by member, attack and image."""
    dropped: tuple[int, ...] = ()
    """The positions of the clean images that were left out, because they looked attacked."""
    suspects: Suspects | None = None

    @property
    def attacks(self) -> tuple[str, ...]:
        return self.images.attacks

    @property
    def logits(self) -> Logits:
        return self.scores[0]

    def only(self, keep: Mask) -> "FittedCandidates":
        return replace(self, images=self.images.only(keep), scores=self.scores.compress(keep, axis=-1))


def fit_member(candidate: Candidate, training: Training) -> tuple[Member, MemberScores]:
    """The member, and its out-of-fold scores on the images that validate."""
    rule, scores = RULES[candidate.rule].fit_and_validate(training)
    validating = training.images.having(validates=True)
    images, rows = training.images.only(validating), training.features.only(validating).by_image()
    logits = scores[validating].T.astype(np.float32)
    validation = {}
    for attack, row in zip(images.attacks, logits, strict=True):
        pair = row[images.clean], row[images.as_given(attack)]
        recall = metrics.recall_at(*pair, training.settings.fpr)
        validation[attack] = Validation(f1=metrics.best_f1(*pair), recall=recall, auc=metrics.auc(*pair))
    likenesses = np.empty(logits.shape)
    for held in images.by_fold():
        likenesses[:, held] = likeness(_naming(rows, images, ~held), rows[held])
    member = Member(
        name=candidate.name,
        sequence=candidate.sequence,
        features=candidate.features,
        features_version=FEATURE_SETS[candidate.features].version,
        rule=rule,
        naming=_naming(rows, images, np.ones(len(rows), bool)).tolist(),
        validation=validation,
    )
    return member, np.array([logits, likenesses], np.float32)


def _naming(rows: NDArray[Any], images: ImageRoles, training: Mask) -> Scores:
    """A linear discriminant among the attacks: for each, an offset and weights that give its log likelihood."""
    attacks = [rows[training & images.as_given(attack)].astype(np.float64) for attack in images.attacks]
    means = np.array([attacked.mean(0) for attacked in attacks])
    spread = np.concatenate([attacked - mean for attacked, mean in zip(attacks, means, strict=True)])
    covariance = spread.T @ spread / len(spread)
    covariance += np.eye(len(covariance)) * (tuning.NAMING_RIDGE * covariance.diagonal().mean() + 1)
    weights = np.linalg.solve(covariance, (means - means.mean(0)).T).T
    return np.c_[-(weights * (means + means.mean(0))).sum(1) / 2, weights]
