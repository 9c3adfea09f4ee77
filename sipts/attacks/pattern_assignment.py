"""The several patterns of one run, and which image gets which.

With only one, a detector would learn it by heart. So that a search can tell whether it did, the images that share a
pattern have originals in one part of the search's split.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.catalogue import ConfiguredAttack
from sipts.attacks.checkpoint import Checkpoint
from sipts.attacks.classifier import Classifier, Numbers
from sipts.attacks.clean_images import CleanImages
from sipts.attacks.universal_patterns import Pattern, TrainingImage, train
from sipts.images.split import FOLDS, folds_and_held_out
from sipts.pipeline import Pipeline
from sipts.tuning import TEST_ONE_IN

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
    """Deal `count` patterns out, and train each on the others' images. `order` is a random rank for each image."""
    kind, pipeline, numbers = attack.pattern_kind, _to_one_size(clean), deal(clean.digests, order, count)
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


def deal(digests: NDArray[np.bytes_], order: Numbers, count: int) -> Numbers:
    """A pattern for each original. The default split's test part has its own, as does each fold if there are enough."""
    if count == 1:
        return np.zeros_like(order)
    folds, held_out = folds_and_held_out(digests)
    training = count - max(count // TEST_ONE_IN, 1)
    hands = [(~held_out & (folds == fold), np.arange(fold % training, training, FOLDS)) for fold in range(FOLDS)]
    numbers = np.empty_like(order)
    for images, patterns in [*hands, (held_out, np.arange(training, count))]:
        numbers[images] = patterns[order[images] % len(patterns)]
    return numbers


def _to_one_size(clean: CleanImages) -> Pipeline:
    """Where the classifier sees several sizes, patterns are trained at the middle one and stretched to the others."""
    if len(clean.specimens) == 1:
        return clean.pipeline
    middle = sorted(clean.specimens, key=np.size)[len(clean.specimens) // 2]
    return clean.pipeline.model_copy(update={"resize": middle.shape[1:3]})
