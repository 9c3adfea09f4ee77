"""What an attack is, and what counts as fooling the classifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from sipts.attacks.classifier import Classifier, Floats, Numbers, logits
from sipts.attacks.originals import Originals


@dataclass(frozen=True)
class Goal:
    """For each image, the class to reach if `targeted`, and otherwise the class to leave."""

    classes: Numbers
    targeted: bool = False
    jpeg_quality: int | None = None
    """If given, a file must fool the classifier after a JPEG of this quality too."""

    def __getitem__(self, which: NDArray[np.bool_] | Numbers) -> "Goal":
        return replace(self, classes=self.classes[which])

    def met(self, classifier: Classifier, images: Floats) -> NDArray[np.bool_]:
        """Which of these prepared images fool the classifier."""
        return (logits(classifier, images).argmax(axis=1) == self.classes) == self.targeted

    def met_as_saved(self, classifier: Classifier, saved: Originals) -> NDArray[np.bool_]:
        """Which of these 8-bit originals fool the classifier through the real pipeline."""
        met = self.met(classifier, saved.prepared)
        if self.jpeg_quality:
            met &= self.met(classifier, saved.after_jpeg(self.jpeg_quality).prepared)
        return met

    def margin(self, classifier: Classifier, images: Floats) -> Floats:
        """How far past the decision boundary each image is, in logits. Negative until the goal is met."""
        scores = logits(classifier, images)
        own = np.arange(scores.shape[1]) == self.classes[:, None]
        lead = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        return lead if self.targeted else -lead

    def log_odds(self, scores: torch.Tensor) -> torch.Tensor:
        """Of meeting the goal. The gradient points where cross-entropy's does, but does not vanish with certainty."""
        own = torch.from_numpy(self.classes).to(scores.device)[:, None]
        odds = scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).logsumexp(1)
        return odds if self.targeted else -odds


Attack = Callable[[Classifier, Originals, Goal, np.random.Generator], list[Floats]]
"""Returns a changed C×H×W copy of each original, at its own size, whether or not it met the goal."""

PreparedAttack = Callable[[Classifier, Floats, Goal], Floats]
"""An attack that knows no pipeline, on N×C×H×W images. It draws from NumPy's global generator, as ART does."""


def until_fooled(
    attacks: Sequence[Attack], classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator
) -> list[Floats]:
    """Give each original to the attacks in turn, until one fools the classifier as saved."""
    attacked, rows = attacks[0](classifier, originals, goal, rng), np.arange(len(originals))
    for attack in attacks[1:]:
        left = ~goal.met_as_saved(classifier, originals.replaced_by(attacked[row] for row in rows))
        if not left.any():
            break
        rows, originals, goal = rows[left], originals[left], goal[left]
        for row, image in zip(rows, attack(classifier, originals, goal, rng), strict=True):
            attacked[row] = image
    return attacked
