"""What counts as a success: the real classifier is wrong and the real detector is silent, on the 8-bit image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sipts.attacks.classifier import Classifier
from sipts.detector.model import Sipts
from sipts.detector.report import judgeable
from sipts.images.batch import Pixels
from sipts.images.read import Source
from sipts.kernels import Planes, to_pixels
from sipts.metrics import Scores, within_budget

FALSE_POSITIVES = (0.01, 0.05, 0.5)
RETRIES = (0, 1, 10, 100)
CERTAIN = 0.999

LEAD = 0.01
"""How far a wrong class's logit must lead, so that the last digits of another batch or machine cannot undo it."""

Chances = NDArray[np.float64]


@dataclass(frozen=True)
class Level:
    """A threshold, and the share of the clean images that it flags."""

    name: str
    threshold: float
    fpr: float


@dataclass(frozen=True)
class Referee:
    """Gives chances over all the sets that can be drawn, so that no figure depends on the key."""

    model: Sipts
    classifier: Classifier
    channels: int
    """How many the classifier takes."""
    levels: tuple[Level, ...]
    """The SIPTS's own threshold, then one for each of FALSE_POSITIVES."""

    @classmethod
    def of(cls, model: Sipts, classifier: Classifier, channels: int, clean: Source) -> Self:
        scores = np.hstack([_scores(model, batch.pixels) for batch in judgeable(model, clean)])
        thresholds = {"own": model.threshold} | {f"{fpr:.0%}": within_budget(scores, fpr) for fpr in FALSE_POSITIVES}
        levels = (Level(name, value, float((scores > value).mean())) for name, value in thresholds.items())
        return cls(model, classifier, channels, tuple(levels))

    def lead(self, images: Tensor, labels: Tensor) -> Tensor:
        """How far the likeliest wrong class is ahead of the true one, for N×C×H×W grey levels."""
        logits = self.classifier(images.expand(-1, self.channels, -1, -1) / 255)
        true = labels[:, None]
        return logits.scatter(1, true, -torch.inf).amax(1) - logits.gather(1, true)[:, 0]

    def passing(self, images: Planes) -> Chances:
        """By level and image, the share of the sets that let it pass."""
        scores = _scores(self.model, to_pixels(images))
        return np.array([(scores <= level.threshold).mean(0) for level in self.levels])

    def with_retries(self, image: Planes, clean: Planes, label: int, level: int) -> Chances:
        """For each of RETRIES, the chance that this C×H×W image or one of so many one-pixel variants succeeds."""
        tries, failure, chances = _variants(image, clean, RETRIES[-1]), 1.0, []
        for start, last in zip((0, *np.add(RETRIES, 1)), RETRIES, strict=False):
            if failure > 1 - CERTAIN and len(batch := tries[start : last + 1]):
                with torch.no_grad():
                    fooled = self.lead(torch.from_numpy(batch).float(), torch.full((len(batch),), label)) > 0
                failure *= np.prod(1 - self.passing(batch)[level] * fooled.numpy())
            chances.append(1 - failure)
        return np.array(chances)


def _scores(model: Sipts, pixels: Pixels) -> Scores:
    return model.scorer.set_scores(pixels).astype(np.float64)


def _variants(image: Planes, clean: Planes, count: int) -> Planes:
    """The image, then copies with one value moved by a level. It moves toward the clean one, so the budget holds."""
    values, original = image.ravel().astype(np.int16), clean.ravel()
    moves = np.where(values == original, np.where(values < 128, 1, -1), np.sign(original - values))
    places = np.random.default_rng(0).permutation(image.size)[:count]
    tries = np.tile(values, (len(places) + 1, 1))
    tries[np.arange(1, len(tries)), places] += moves[places]
    return tries.astype(np.uint8).reshape(-1, *image.shape)
