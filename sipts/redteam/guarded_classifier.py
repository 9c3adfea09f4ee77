"""What is attacked, with nothing approximated: the pipeline, the classifier, and the SIPTS that guards it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sipts.attacks.classifier import Classifier
from sipts.detector.model import Sipts
from sipts.detector.report import judgeable
from sipts.images.preparing import prepare
from sipts.images.read import Source
from sipts.kernels import Planes, to_pixels, to_planes
from sipts.metrics import within_budget
from sipts.pipeline import Pipeline

FALSE_POSITIVE_RATES = (0.01, 0.05, 0.5)

SAFE_LEAD = 0.01
"""How far a wrong class's logit must lead, so that the last digits of another batch or machine cannot undo it."""

Chances = NDArray[np.float64]


@dataclass(frozen=True)
class NamedThreshold:
    """Reports call it a level."""

    name: str
    threshold: float
    fpr: float
    """The share of the clean images that it flags."""


@dataclass(frozen=True)
class GuardedClassifier:
    """Gives chances over all the sets that can be drawn, so that no figure depends on the key."""

    model: Sipts
    classifier: Classifier
    channels: int
    """How many the classifier takes."""
    thresholds: tuple[NamedThreshold, ...]
    """The SIPTS's own, then one for each of FALSE_POSITIVE_RATES."""

    @classmethod
    def with_thresholds_from(cls, clean: Source, model: Sipts, classifier: Classifier, channels: int) -> Self:
        scores = np.hstack([model.scorer.set_scores(batch.pixels) for batch in judgeable(model, clean)]).astype(float)
        values = {"own": model.threshold} | {f"{fpr:.0%}": within_budget(scores, fpr) for fpr in FALSE_POSITIVE_RATES}
        thresholds = (NamedThreshold(name, value, float((scores > value).mean())) for name, value in values.items())
        return cls(model, classifier, channels, tuple(thresholds))

    @property
    def pipeline(self) -> Pipeline:
        return self.model.pipeline or Pipeline()

    def prepared(self, originals: Planes) -> Planes:
        """What the classifier and the SIPTS see of them."""
        if not self.pipeline.changes_size:
            return originals
        return to_planes(np.stack([prepare(self.pipeline, image) for image in to_pixels(originals)]))

    def wrong_class_lead(self, prepared: Tensor, labels: Tensor) -> Tensor:
        """How far the likeliest wrong class is ahead of the true one, for N×C×H×W grey levels."""
        logits = self.classifier(prepared.expand(-1, self.channels, -1, -1) / 255)
        true = labels[:, None]
        return logits.scatter(1, true, -torch.inf).amax(1) - logits.gather(1, true)[:, 0]

    def chances_to_pass(self, prepared: Planes) -> Chances:
        """By threshold and image, the share of the sets that let it pass."""
        scores = self.model.scorer.set_scores(to_pixels(prepared)).astype(float)
        return np.array([(scores <= each.threshold).mean(0) for each in self.thresholds])
