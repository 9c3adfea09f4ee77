"""Attack a batch of images and find which results survive being saved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sipts.attacks.classifier import Classifier, Floats, Numbers, logits
from sipts.attacks.goal import Attack, Goal
from sipts.attacks.originals import Originals
from sipts.attacks.resampling import approximately_prepared
from sipts.images.batch import Pixels
from sipts.pipeline import Pipeline


class Fate(IntEnum):
    """What became of a clean image."""

    MISCLASSIFIED = 0
    RESISTED = 1
    DESTROYED = 2
    KEPT = 3


@dataclass(frozen=True)
class AttackedBatch:
    """For each image of a batch: its true class, its attacked H×W×C pixels and its `Fate`."""

    labels: Numbers
    images: list[Pixels]
    fates: Numbers


def attack_batch(
    classifier: Classifier,
    attack: Attack,
    images: Iterable[Pixels],
    labels: Numbers | None,
    rng: np.random.Generator,
    *,
    pipeline: Pipeline | None = None,
    targeted: bool = False,
    target: int | None = None,
    jpeg_quality: int | None = None,
) -> AttackedBatch:
    """Attack the images that the classifier gets right. Without labels, it is taken to get them all right.

    If `targeted`, each is aimed at `target`, or else at a random wrong class.
    """
    originals = Originals(list(images), pipeline or Pipeline())
    scores = logits(classifier, originals.prepared)
    predicted, class_count = scores.argmax(axis=1), scores.shape[1]
    labels = predicted if labels is None else labels
    fates = np.where(predicted == labels, Fate.RESISTED, Fate.MISCLASSIFIED)
    classes = labels
    if targeted:
        others = (labels + rng.integers(1, class_count, len(labels))) % class_count
        classes = others if target is None else np.full_like(labels, target)
    tried = (predicted == labels) & ((classes != labels) == targeted)
    results = list(originals.images)
    if tried.any():
        goal = Goal(classes, targeted, jpeg_quality)[tried]
        floats = attack(classifier, originals[tried], goal, rng)
        saved = originals.replaced_by(floats)
        fates[tried] = _fates(classifier, floats, saved, goal)
        for row, image in zip(np.flatnonzero(tried), saved.images, strict=True):
            results[row] = image
    return AttackedBatch(labels, results, fates)


def _fates(classifier: Classifier, floats: Sequence[Floats], saved: Originals, goal: Goal) -> Numbers:
    fates = np.where(goal.met_as_saved(classifier, saved), Fate.KEPT, Fate.RESISTED)
    rows = np.flatnonzero(fates != Fate.KEPT)
    if len(rows):
        unrounded = np.stack([approximately_prepared(saved.pipeline, floats[row]) for row in rows.tolist()])
        rounded = saved.prepared[rows]
        # Where rounding changed nothing, as after one step of whole grey levels, it undid nothing.
        if np.abs(unrounded - rounded).max() > 1e-6:
            undone = goal[rows].met(classifier, unrounded)
            if goal.jpeg_quality:
                undone &= ~goal[rows].met(classifier, rounded)
            fates[rows[undone]] = Fate.DESTROYED
    return fates
