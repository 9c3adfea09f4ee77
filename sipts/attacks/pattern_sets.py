"""The several patterns of one run, and which image gets which.

With only one, a detector would learn it by heart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sipts.attacks.catalogue import ConfiguredAttack
from sipts.attacks.checkpoint import Checkpoint
from sipts.attacks.classifier import Classifier, Numbers
from sipts.attacks.clean_images import CleanImages
from sipts.attacks.patterns import Pattern, TrainingImage, train
from sipts.pipeline import Pipeline

DEFAULT_COUNT = 8
TRAINING_IMAGES = 256
TRAINING_VALUES = 1 << 26
"""Fewer images are held where they would have more prepared values than this."""


@dataclass(frozen=True)
class PatternSet:
    patterns: list[Pattern]
    numbers: Numbers
    """For each clean image, the number of its pattern."""


def train_patterns(
    classifier: Classifier,
    attack: ConfiguredAttack,
    clean: CleanImages,
    order: Numbers,
    count: int,
    class_count: int,
    seed: int,
    checkpoint: Checkpoint,
    progress: Callable[[int, int], None],
) -> PatternSet:
    """Deal `count` patterns out along `order`, a random rank for each image, and train each on the others' images."""
    kind, pipeline, numbers = attack.pattern_kind, _to_one_size(clean), order % count
    assert kind
    held = min(TRAINING_IMAGES, 1 + TRAINING_VALUES // max(specimen.size for specimen in clean.specimens))
    # The last in the order are those that a limit leaves unattacked.
    pool = {
        position: TrainingImage.of(image, pipeline, classifier)
        for position, image in clean.originals(order >= clean.count - held)
    }
    strengths = kind.strengths if attack.eps is None else [attack.eps]
    targets = np.resize(np.random.default_rng(seed).permutation(class_count), count).tolist()
    patterns = []
    for number, target in enumerate(targets):
        progress(number, count)
        images = [image for position, image in pool.items() if numbers[position] != number] or list(pool.values())
        rng = np.random.default_rng([seed, number, 1])
        make = partial(train, kind, classifier, images, target, strengths, attack.targeted, rng)
        patterns.append(Pattern(kind, checkpoint.remember(f"pattern-{number}", make), target, pipeline))
    progress(count, count)
    return PatternSet(patterns, numbers)


def _to_one_size(clean: CleanImages) -> Pipeline:
    """Where the classifier sees several sizes, patterns are trained at the middle one and stretched to the others."""
    if len(clean.specimens) == 1:
        return clean.pipeline
    middle = sorted(clean.specimens, key=np.size)[len(clean.specimens) // 2]
    return clean.pipeline.model_copy(update={"resize": middle.shape[1:3]})
