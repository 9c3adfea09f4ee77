"""What counts as fooling the classifier."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.classifier import Classifier, Floats, logits


@dataclass(frozen=True)
class Goal:
    """For each image, the class to reach if `targeted`, and otherwise the class to leave."""

    classes: NDArray[np.int64]
    targeted: bool = False

    def __getitem__(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> "Goal":
        return Goal(self.classes[which], self.targeted)

    def met(self, classifier: Classifier, images: Floats) -> NDArray[np.bool_]:
        """Which images fool the classifier."""
        return (logits(classifier, images).argmax(axis=1) == self.classes) == self.targeted

    def margin(self, classifier: Classifier, images: Floats) -> Floats:
        """How far past the decision boundary each image is, in logits. Negative until the goal is met."""
        scores = logits(classifier, images)
        own = np.arange(scores.shape[1]) == self.classes[:, None]
        lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        return lead if self.targeted else -lead
