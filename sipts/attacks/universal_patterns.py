"""Universal perturbations and patches: patterns that are trained once, on some images, and laid on others.

A pattern lives at the prepared size. It is stretched over the part of each original that the classifier sees.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sipts.attacks.classifier import Classifier, Floats, device_of, logits, to_floats, within_range
from sipts.attacks.goal import Goal, until_fooled
from sipts.attacks.originals import Originals
from sipts.attacks.resampling import Resampling, to_original, to_prepared
from sipts.images.batch import DIGEST_BYTES, Pixels
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline, Size

STEPS = 150
IMAGES_A_STEP = 8
ENOUGH_FOOLED = 0.6
"""A pattern is made stronger until it fools this share of the images in its last steps."""


@dataclass(frozen=True)
class TrainingImage:
    """A prepared image, its predicted class, and how a pattern is blurred on its way to the original and back."""

    seen: Floats
    predicted: int
    blur: Resampling

    @classmethod
    def of(cls, original: Pixels, pipeline: Pipeline, classifier: Classifier) -> "TrainingImage":
        size, seen = original.shape[:2], to_floats(prepare(pipeline, original))
        blur = to_prepared(pipeline, size).after(to_original(pipeline, size))
        return cls(seen, int(logits(classifier, seen[None]).argmax()), blur)


class Universal:
    """A change to every pixel. Its strength is the most that a pixel may change."""

    strengths = tuple(levels / 255 for levels in (8, 16, 32, 64))
    placings = 1

    def start(self, shape: tuple[int, ...], eps: float) -> tuple[Tensor, float, float]:
        """The first values for prepared images of this shape, and the least and most that they may be."""
        return torch.zeros(shape), -eps, eps

    def lay(self, values: Tensor, image: Tensor, size: Size, stretch: Resampling, rng: np.random.Generator) -> Tensor:
        return within_range(image + stretch(values))


class Patch:
    """A square that replaces the pixels at a random place. Its strength is its share of the short side."""

    strengths = (0.25, 0.35, 0.5)
    placings = 5
    """How many places are tried on each image."""

    def start(self, shape: tuple[int, ...], share: float) -> tuple[Tensor, float, float]:
        side = max(1, round(share * min(shape[1:])))
        return torch.full((shape[0], side, side), 0.5), 0, 1

    def lay(self, values: Tensor, image: Tensor, size: Size, stretch: Resampling, rng: np.random.Generator) -> Tensor:
        spare = np.subtract(size, values.shape[1:])
        top, left = rng.integers(spare + 1).tolist()
        margins = left, int(spare[1]) - left, top, int(spare[0]) - top
        patch, cover = (stretch(functional.pad(part, margins)) for part in (values, torch.ones_like(values[:1])))
        return within_range(image * (1 - cover) + patch)


PatternKind = Universal | Patch


@dataclass(frozen=True)
class Pattern:
    """A trained pattern, which is an `Attack` that only lays it on."""

    kind: PatternKind
    values: Floats
    target: int
    pipeline: Pipeline
    """The one that it was trained through, which brings every original to one size."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.values.tobytes()).digest()[:DIGEST_BYTES].hex()

    def __call__(
        self, classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator
    ) -> list[Floats]:
        def lay(classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator) -> list[Floats]:
            return [self._laid_on(image, rng) for image in originals.images]

        return until_fooled([lay] * self.kind.placings, classifier, originals, goal, rng)

    def _laid_on(self, image: Pixels, rng: np.random.Generator) -> Floats:
        size, values, clean = image.shape[:2], torch.from_numpy(self.values), torch.from_numpy(to_floats(image))
        stretch = to_original(self.pipeline, size)
        return self.kind.lay(values, clean, self.pipeline.prepared(*size), stretch, rng).numpy()


def train(
    kind: PatternKind,
    classifier: Classifier,
    images: Sequence[TrainingImage],
    target: int,
    strengths: Sequence[float],
    targeted: bool,
    rng: np.random.Generator,
) -> Floats:
    """Values that pull images toward `target`, at the first strength that is enough.

    Even an untargeted pattern has a target, since patterns without one all drift to the same class and look alike.
    """
    device, shape = device_of(classifier), images[0].seen.shape
    classes = np.array([image.predicted for image in images])
    goal = Goal(np.full(IMAGES_A_STEP, target), targeted=True)
    for strength in strengths:
        values, low, high = kind.start(shape, strength)
        values = values.to(device).requires_grad_()
        optimiser = torch.optim.Adam([values], lr=(high - low) / 8, maximize=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        fooled = []
        for _ in range(STEPS):
            rows = rng.integers(len(images), size=IMAGES_A_STEP)
            laid = [
                kind.lay(values, torch.from_numpy(image.seen).to(device), shape[1:], image.blur.to(device), rng)
                for image in (images[row] for row in rows)
            ]
            scores = classifier(torch.stack(laid))
            values.grad = torch.autograd.grad(functional.logsigmoid(goal.log_odds(scores)).sum(), values)[0]
            optimiser.step()
            schedule.step()
            values.data.clamp_(low, high)
            before, after = classes[rows], scores.argmax(1).cpu().numpy()
            fooled.append((after == target if targeted else after != before)[before != target])
        recent = np.concatenate(fooled[-STEPS // 5 :])
        if recent.sum() >= ENOUGH_FOOLED * len(recent):
            break
    return (values.detach().cpu().numpy() * 255).round() / 255
