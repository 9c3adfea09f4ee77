"""The paper's rule: for each attack one of its three decisions on the histogram, scaled to log odds."""

from typing import Literal, Self

import numpy as np

from sipts import metrics
from sipts.differentiable import Tensor, stack
from sipts.errors import SiptsError
from sipts.features import Features, FeatureSet
from sipts.image_roles import ImageRoles, Mask
from sipts.metrics import Scores
from sipts.rules.calibration import log_odds
from sipts.rules.histogram_decisions import DECISIONS, LEVELS, Decision, Histograms
from sipts.rules.rule import Rule, Training, decision_rule


@decision_rule
class HistogramRule(Rule):
    kind: Literal["histogram"] = "histogram"
    decisions: tuple[Decision, ...]
    calibration: tuple[tuple[float, float], ...]
    """For each attack, as the decisions are: the slope and offset that turn its score into log odds."""

    def score(self, features: Features) -> Scores:
        slopes, offsets = np.array(self.calibration).T
        return np.stack([decision.score(features.rows) for decision in self.decisions], axis=1) * slopes + offsets

    def statement(self, features: Tensor) -> Tensor:
        slopes, offsets = features.new_tensor(self.calibration).T
        return stack([decision.statement(features[:, 0]) for decision in self.decisions], 1) * slopes + offsets

    @classmethod
    def fit_and_validate(cls, training: Training) -> tuple[Self, Scores]:
        images, histograms = training.images, training.features.rows
        decisions, calibration, logits = [], [], []
        for attacked in map(images.as_given, images.attacks):
            kind: str = training.settings.rule
            if kind == "auto":
                pair = images.clean | attacked
                kind = _best_kind(images.only(pair), histograms[pair], attacked[pair])
            decisions.append(DECISIONS[kind].fit(histograms[images.clean], histograms[attacked]))
            scores = _out_of_fold(kind, images, histograms, attacked)
            slope, offset = log_odds(scores[images.clean], scores[attacked])
            calibration.append((slope, offset))
            logits.append(scores * slope + offset)
        return cls(decisions=tuple(decisions), calibration=tuple(calibration)), np.stack(logits, axis=1)

    @classmethod
    def check_features(cls, features: FeatureSet) -> None:
        if features.rule != "histogram":
            raise SiptsError(f"The histogram rule cannot judge {features.name} features.")

    def fits(self, features: int, attacks: int) -> bool:
        return features == len(LEVELS) and len(self.decisions) == len(self.calibration) == attacks


def _best_kind(images: ImageRoles, histograms: Histograms, attacked: Mask) -> str:
    def area(kind: str) -> float:
        scores = _out_of_fold(kind, images, histograms, attacked)
        return metrics.auc(scores[images.clean], scores[attacked])

    return max(DECISIONS, key=area)


def _out_of_fold(kind: str, images: ImageRoles, histograms: Histograms, attacked: Mask) -> Scores:
    scores = np.empty(len(histograms))
    for held in images.by_fold():
        decision = DECISIONS[kind].fit(histograms[images.clean & ~held], histograms[attacked & ~held])
        scores[held] = decision.score(histograms[held])
    return scores
