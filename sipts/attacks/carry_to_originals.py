"""Run an attack that knows no pipeline, and carry its change over to the originals."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np
import torch

from sipts.attacks.classifier import Classifier, Floats, to_floats, within_range
from sipts.attacks.goal import Goal, PreparedAttack
from sipts.attacks.originals import Originals
from sipts.attacks.resampling import Resampling, leaves_alone, to_prepared
from sipts.pipeline import Pipeline, Size

ROUNDS = 3
"""Clipping and rounding undo part of a lifted change, so the attack goes on from what is left."""
CORRECTIONS = 4


def on_originals(
    attack: PreparedAttack, classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator
) -> list[Floats]:
    """Work at whichever size is smaller, since these attacks slow down as images grow."""
    sizes = [image.shape[:2] for image in originals.images]
    direct = np.array([_is_small(originals.pipeline, size) for size in sizes])
    attacked: dict[int, Floats] = {}
    with _global_seed(int(rng.integers(2**32))):
        for size in sorted({size for size, small in zip(sizes, direct, strict=True) if small}):
            rows = np.array([each == size for each in sizes])
            behind = _BehindResampling(classifier, to_prepared(originals.pipeline, size))
            (stack,) = originals[rows].stacks()
            attacked.update(zip(np.flatnonzero(rows), attack(behind, stack, goal[rows]), strict=True))
        if not direct.all():
            lifted = _attack_prepared(attack, classifier, originals[~direct], goal[~direct])
            attacked.update(zip(np.flatnonzero(~direct), lifted, strict=True))
    return [attacked[row] for row in range(len(originals))]


def _is_small(pipeline: Pipeline, size: Size) -> bool:
    """Whether the pipeline leaves an original alone or enlarges it, so that not every change could be lifted."""
    largest = max(prod(pipeline.resized(*size)), prod(pipeline.prepared(*size)))
    return leaves_alone(pipeline, size) or prod(size) < largest


class _BehindResampling(torch.nn.Module):
    def __init__(self, classifier: Classifier, view: Resampling) -> None:
        super().__init__()
        self.classifier, self.view = classifier, view

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(within_range(self.view.to(images.device)(images)))


def _attack_prepared(attack: PreparedAttack, classifier: Classifier, originals: Originals, goal: Goal) -> list[Floats]:
    attacked = [to_floats(image) for image in originals.images]
    rows, saved = np.arange(len(originals)), originals
    for _ in range(ROUNDS):
        wanted = attack(classifier, saved.prepared, goal[rows])
        for row, image, target in zip(rows, saved.images, wanted, strict=True):
            attacked[row] = _lift(to_floats(image), target, originals.pipeline)
        saved = originals.replaced_by(attacked[row] for row in rows)
        undone = goal[rows].met(classifier, wanted) & ~goal[rows].met_as_saved(classifier, saved)
        if not undone.any():
            break
        rows, saved = rows[undone], saved[undone]
    return attacked


def _lift(original: Floats, wanted: Floats, pipeline: Pipeline) -> Floats:
    """Change a C×H×W original in place, as little as will make the classifier see `wanted`."""
    image, view = torch.from_numpy(original), to_prepared(pipeline, original.shape[1:])
    inverse = view.inverted()
    for _ in range(CORRECTIONS):
        image.add_(inverse(torch.from_numpy(wanted).float() - view(image).clamp_(0, 1))).clamp_(0, 1)
    return original


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    # ART accepts no generator: it draws from NumPy's global one.
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
