"""A study: candidate members fitted on one job's training sample, with every image's out-of-fold log odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts import metrics
from sipts.detector.members import Logits, Member, Opinions, Validation, likeness
from sipts.images.split import FOLDS
from sipts.methods import METHODS
from sipts.methods.sample import Mask, Sample
from sipts.metrics import Scores
from sipts.settings import Settings


@dataclass(frozen=True)
class Study:
    attacks: tuple[str, ...]
    sample: Sample
    members: tuple[Member, ...]
    opinions: Opinions
    """Each half by member, attack and image."""

    @property
    def logits(self) -> Logits:
        return self.opinions[0]

    def only(self, images: Mask) -> "Study":
        return Study(self.attacks, self.sample.only(images), self.members, self.opinions.compress(images, axis=-1))


def fit_member(
    sequence: str, features: NDArray[Any], sample: Sample, attacks: Sequence[str], settings: Settings
) -> tuple[Member, Opinions]:
    rule, scores = METHODS[settings.method].fit(sample, features, settings)
    logits = scores.T.astype(np.float32)
    pairs = {name: (logits[a, sample.clean], logits[a, sample.attacked(a)]) for a, name in enumerate(attacks)}
    validation = {
        name: Validation(
            f1=metrics.best_f1(*pair), recall=metrics.recall_at(*pair, settings.fpr), auc=metrics.auc(*pair)
        )
        for name, pair in pairs.items()
    }
    likenesses = np.empty(logits.shape)
    for held in (sample.folds == fold for fold in range(FOLDS)):
        likenesses[:, held] = likeness(_naming(features, sample, ~held), features[held])
    naming = _naming(features, sample, np.ones(len(features), bool)).tolist()
    member = Member(sequence=sequence, rule=rule, naming=naming, validation=validation)
    return member, np.array([logits, likenesses], np.float32)


def _naming(features: NDArray[Any], sample: Sample, training: Mask) -> Scores:
    """A linear discriminant among the attacks: for each, an offset and weights that give its log likelihood."""
    attacks = [features[training & sample.attacked(a)].astype(np.float64) for a in range(sample.attacks)]
    means = np.array([images.mean(0) for images in attacks])
    spread = np.concatenate([images - mean for images, mean in zip(attacks, means, strict=True)])
    covariance = spread.T @ spread / len(spread)
    covariance += np.eye(len(covariance)) * (1e-3 * covariance.diagonal().mean() + 1)
    weights = np.linalg.solve(covariance, (means - means.mean(0)).T).T
    return np.c_[-(weights * (means + means.mean(0))).sum(1) / 2, weights]
