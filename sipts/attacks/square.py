"""The Square attack (Andriushchenko et al., 2020): a random search that needs only the classifier's scores.

It searches a field of signs at the prepared size, which is stretched over the original. So a query costs the same
for an original of any size.
"""

import numpy as np
import torch
from torch import Tensor

from sipts.attacks.classifier import Classifier, Floats, to_floats
from sipts.attacks.goal import Goal
from sipts.attacks.originals import Originals
from sipts.attacks.resampling import to_original, to_prepared
from sipts.images.batch import Pixels
from sipts.pipeline import Pipeline

QUERIES = 1000


def square(
    classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator, eps: float
) -> list[Floats]:
    count, channels, height, width = originals.prepared.shape
    canvases = [_Canvas(image, originals.pipeline, eps) for image in originals.images]
    signs = _random_signs(rng, count, channels, 1, width).repeat(1, 1, height, 1)
    margins, searching = np.full(count, -np.inf), np.ones(count, bool)
    for query in range(QUERIES):
        rows = np.flatnonzero(searching)
        trials = signs[rows]
        if query:
            _paint_squares(trials, query, rng)
        seen = torch.stack([canvases[row].seen(trial) for row, trial in zip(rows, trials, strict=True)])
        tried = goal[rows].margin(classifier, seen.numpy())
        better = tried > margins[rows]
        signs[rows[better]], margins[rows[better]] = trials[torch.from_numpy(better)], tried[better]
        if len(hopeful := rows[better & (tried > 0)]):
            saved = originals.replaced_by(canvases[row].attacked(signs[row]) for row in hopeful)
            searching[hopeful] = ~goal[hopeful].met_as_saved(classifier, saved)
            if not searching.any():
                break
    return [canvas.attacked(field) for canvas, field in zip(canvases, signs, strict=True)]


class _Canvas:
    """One original, and what a field of signs makes of it."""

    def __init__(self, image: Pixels, pipeline: Pipeline, eps: float) -> None:
        self._image, self._eps = image, eps
        view, self._stretch = to_prepared(pipeline, image.shape[:2]), to_original(pipeline, image.shape[:2])
        self._blur = view.after(self._stretch)
        clean = torch.from_numpy(to_floats(image))
        darkest, lightest = (view((clean + change).clamp_(0, 1)) for change in (-eps, eps))
        self._middle, self._swing = (lightest + darkest) / 2, (lightest - darkest) / 2

    def seen(self, signs: Tensor) -> Tensor:
        """Nearly what the classifier sees of `attacked`."""
        return self._middle.addcmul(self._swing, self._blur(signs)).clamp_(0, 1)

    def attacked(self, signs: Tensor) -> Floats:
        return torch.from_numpy(to_floats(self._image)).add_(self._stretch(signs), alpha=self._eps).clamp_(0, 1).numpy()


def _paint_squares(fields: Tensor, query: int, rng: np.random.Generator) -> None:
    """Give one square of each field a new colour. Squares shrink much as in the paper."""
    count, channels, height, width = fields.shape
    side = min(height, width, max(1, round((height * width * 0.4 / (1 + query / 5)) ** 0.5)))
    corners = rng.integers((height - side + 1, width - side + 1), size=(count, 2)).tolist()
    for field, (top, left), colour in zip(fields, corners, _random_signs(rng, count, channels, 1, 1), strict=True):
        window = field[:, top : top + side, left : left + side]
        window[:] = -colour if (window == colour).all() else colour


def _random_signs(rng: np.random.Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.choice(np.array([-1, 1], np.float32), shape))
