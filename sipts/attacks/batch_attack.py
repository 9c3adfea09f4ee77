"""Attack a batch of images and find which results survive being saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.catalogue import Attack
from sipts.attacks.classifier import Classifier, logits, to_floats, to_pixels
from sipts.attacks.goal import Goal
from sipts.images.batch import Pixels


class Fate(IntEnum):
    """What became of a clean image."""

    MISCLASSIFIED = 0
    RESISTED = 1
    DESTROYED = 2
    KEPT = 3


@dataclass(frozen=True)
class Outcome:
    """For each image of a batch: its true class, its attacked pixels and its `Fate`."""

    labels: NDArray[np.int64]
    pixels: Pixels
    fates: NDArray[np.int64]


def attack_batch(
    classifier: Classifier,
    attack: Attack,
    pixels: Pixels,
    labels: NDArray[np.int64] | None,
    rng: np.random.Generator,
    *,
    targeted: bool = False,
) -> Outcome:
    """Attack the images that the classifier gets right. Without labels, it is taken to get them all right."""
    images = to_floats(pixels)
    scores = logits(classifier, images)
    predicted, class_count = scores.argmax(axis=1), scores.shape[1]
    labels = predicted if labels is None else labels
    right = predicted == labels
    attacked, fates = pixels.copy(), np.full(len(pixels), Fate.MISCLASSIFIED)
    if right.any():
        others = (labels + rng.integers(1, class_count, len(labels))) % class_count
        goal = Goal(others if targeted else labels, targeted)[right]
        with _global_seed(int(rng.integers(2**32))):
            floats = attack(classifier, images[right], goal)
        attacked[right] = to_pixels(floats)
        fooled, still_fooled = goal.met(classifier, floats), goal.met(classifier, to_floats(attacked[right]))
        fates[right] = np.select([~fooled, ~still_fooled], [Fate.RESISTED, Fate.DESTROYED], Fate.KEPT)
    return Outcome(labels, attacked, fates)


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    # ART accepts no generator: it draws from NumPy's global one.
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
