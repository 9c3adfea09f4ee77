"""What happens to images on their way to a detector, and the threshold that allows for it."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PIL import Image

from sipts.copies.processing import PROCESSING

AS_IS = "as it is"
CLEAN_BUDGET, PROCESSED_BUDGET = 0.01, 0.03


def _saved(images: Sequence[np.ndarray], format: str, quality: int) -> list[np.ndarray]:
    """With Pillow, as users do. A search makes its own copies with OpenCV."""

    def saved(image: np.ndarray) -> np.ndarray:
        Image.fromarray(image.squeeze()).save(file := io.BytesIO(), format, quality=quality)
        return np.array(Image.open(file))

    return list(map(saved, images))


ENCODINGS: dict[str, Callable[[Sequence[np.ndarray]], list[np.ndarray]]] = {
    AS_IS: list,
    "JPEG 90": functools.partial(_saved, format="JPEG", quality=90),
    "JPEG 75": functools.partial(_saved, format="JPEG", quality=75),
    "WebP 80": functools.partial(_saved, format="WEBP", quality=80),
}


def processed_copies(images: Sequence[np.ndarray]) -> dict[str, list[np.ndarray]]:
    """For each kind of processing that is not an encoding."""
    rng, kinds = np.random.default_rng(0), map(PROCESSING.__getitem__, PROCESSING.names())
    return {kind.name: [kind(image, rng) for image in images] for kind in kinds if not kind.encoding}


def threshold_for(clean: Mapping[str, np.ndarray]) -> float:
    """The lowest that keeps these scores, by kind of processing, within their budgets."""
    budgets = {kind: CLEAN_BUDGET if kind == AS_IS else PROCESSED_BUDGET for kind in clean}
    return max(np.sort(scores)[-1 - int(budgets[kind] * len(scores))] for kind, scores in clean.items())
