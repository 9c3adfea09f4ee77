"""A study: candidate members fitted on one job's training sample, with every image's out-of-fold log odds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts import metrics
from sipts.detector.members import Logits, Member, Validation, squash
from sipts.methods import METHODS
from sipts.methods.sample import Mask, Sample
from sipts.metrics import Scores
from sipts.settings import Settings


@dataclass(frozen=True)
class Study:
    attacks: tuple[str, ...]
    sample: Sample
    members: tuple[Member, ...]
    logits: Logits
    """By member, attack and image."""

    def only(self, images: Mask) -> "Study":
        return Study(self.attacks, self.sample.only(images), self.members, self.logits.compress(images, axis=2))


def fit_member(
    sequence: str, features: NDArray[Any], sample: Sample, attacks: Sequence[str], settings: Settings
) -> tuple[Member, Logits]:
    rule, scores = METHODS[settings.method].fit(sample, features, settings)
    calibration = np.array([_log_odds(s[sample.harmless], s[sample.attacked(a)]) for a, s in enumerate(scores.T)])
    logits = (scores * calibration[:, 0] + calibration[:, 1]).T.astype(np.float32)
    pairs = {name: (logits[a, sample.clean], logits[a, sample.attacked(a)]) for a, name in enumerate(attacks)}
    validation = {
        name: Validation(
            f1=metrics.best_f1(*pair), recall=metrics.recall_at(*pair, settings.fpr), auc=metrics.auc(*pair)
        )
        for name, pair in pairs.items()
    }
    naming = _naming([squash(logits[:, sample.attacked(a)]).astype(np.float64) for a in range(len(attacks))])
    member = Member(
        sequence=sequence, rule=rule, calibration=calibration.tolist(), naming=naming.tolist(), validation=validation
    )
    return member, logits


def _log_odds(harmless: Scores, attacked: Scores) -> tuple[float, float]:
    """Platt's scaling, for balanced classes: a slope and an offset, by Newton's method.

    The labels are softened, as Platt does, which keeps the slope finite where the classes separate.
    """
    counts = len(harmless), len(attacked)
    centre, scale = (harmless.mean() + attacked.mean()) / 2, np.r_[harmless, attacked].std() + 1e-9
    x = np.stack([(np.r_[harmless, attacked] - centre) / scale, np.ones(sum(counts))])
    weights, doubt = np.repeat(np.divide(1, counts), counts), 1 / (sum(counts) + 2)
    labels = np.repeat([doubt, 1 - doubt], counts)
    line = np.zeros(2)
    for _ in range(30):
        p = (1 + np.tanh(line @ x / 2)) / 2
        step = np.linalg.solve((x * weights * p * (1 - p)) @ x.T + 1e-6 * np.eye(2), x @ (weights * (labels - p)))
        line += step / max(np.abs(step).max() / (1 + np.abs(line).max()), 1)  # A long step could overshoot.
        if np.abs(step).max() < 1e-3:
            break
    slope = max(line[0], 1e-3) / scale  # A rule that is backwards out of fold has found nothing.
    return slope, (line[1] if line[0] > 0 else 0) - slope * centre


def _naming(attacks: list[Scores]) -> Scores:
    """A linear discriminant among the attacks: for each, an offset and weights that give its log likelihood."""
    means = np.array([images.mean(1) for images in attacks])
    covariance = np.mean([np.atleast_2d(np.cov(images, ddof=0)) for images in attacks], axis=0)
    weights = np.linalg.solve(covariance + 1e-3 * np.eye(len(attacks)), means.T).T
    return np.c_[-(weights * means).sum(1) / 2, weights]
