"""Images as machine-learning frameworks hand them over: one array with a row an image, and a label for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sipts.engine.local import search
from sipts.engine.records import SearchResult
from sipts.errors import SiptsError
from sipts.images.arrays import MAX_NORMALISED, Array, as_array, flat_side, smaller_scale
from sipts.images.batch import BATCH_BYTES, Batch
from sipts.integrations.image_rows import fixed_layout, problems
from sipts.pipeline import Pipeline

UNNAMED_ATTACK = "adversarial"


def image_rows(images: Any, image_shape: tuple[int, ...] | None = None) -> Array:
    """The images with four axes, so that no number of rows can be mistaken for one picture."""
    array = as_array(images)
    if image_shape:
        array = array.reshape(len(array), *image_shape)
    elif array.ndim == 2 and (side := flat_side(array.shape[1])):
        array = array.reshape(len(array), side, side)
    if array.ndim not in (3, 4):
        raise SiptsError(f"An array of shape {array.shape} does not hold an image a row; reshape it to N×H×W×C.")
    return array[..., None] if array.ndim == 3 else array


@dataclass(frozen=True)
class Scale:
    """The value of full intensity, which is settled before any image is judged and never by the images."""

    named: int | None = None
    fitted: tuple[np.dtype[Any], int] | None = None
    """The kind of number in the images that were fitted on, and its white."""

    @classmethod
    def of_most(cls, named: int | None, images: Array) -> Self:
        """For floats and uint16 there are two usual scales. The images to fit on vote, and dissenters are refused."""
        if named or not images.size or not (images.dtype.kind == "f" or images.dtype == np.uint16):
            return cls(named)
        peak = np.median(images.max(axis=(1, 2, 3)))
        if images.dtype.kind == "f":
            return cls(None, (images.dtype, 255 if peak > MAX_NORMALISED else 1))
        return cls(None, (images.dtype, 65535 if peak > 255 else 255))

    def white(self, dtype: np.dtype[Any]) -> int | None:
        if self.named or not self.fitted:
            return self.named
        fitted, white = self.fitted
        return white if dtype == fitted or dtype.kind == fitted.kind == "f" else None


def row_batches(
    images: Array, scale: Scale, pipeline: Pipeline | None = None, rows: NDArray[np.intp] | None = None
) -> Iterator[Batch]:
    """The pixels of some rows, or of all, flattened as `pipeline` says. A row off the scale raises SiptsError."""
    layout = fixed_layout(images, scale.white(images.dtype))
    rows = np.arange(len(images)) if rows is None else rows
    step = max(1, BATCH_BYTES // images[0].size)
    for start in range(0, len(rows), step):
        numbers = rows[start : start + step]
        part = images[numbers]
        refused = problems(part, layout, pipeline)
        for n in np.flatnonzero(layout.on_a_smaller_scale(part)).tolist():
            refused.setdefault(n, f"{smaller_scale(layout.white)}; name its scale with white=")
        if refused:
            raise SiptsError(f"[{numbers[min(refused)]}]: {refused[min(refused)]}")
        yield Batch(layout.pixels(part, pipeline), [f"[{n}]" for n in numbers], rounded=images.dtype.kind == "f")


def search_labelled(images: Array, labels: Any, scale: Scale, attacks: Any = None, **settings: Any) -> SearchResult:
    """Search for what tells the rows labelled 1 from those labelled 0. `attacks` may name each row's attack."""
    labels = as_array(labels)
    if labels.shape != (len(images),) or set(labels.tolist()) != {0, 1}:
        raise SiptsError("Give a label for each image: 0 for clean and 1 for adversarial, with some of each.")
    names = np.full(len(images), UNNAMED_ATTACK) if attacks is None else np.asarray(attacks, str)
    if names.shape != labels.shape:
        raise SiptsError("Give an attack's name for each image. Those of clean images are ignored.")
    attacked = labels == 1

    def chosen(mask: NDArray[np.bool_]) -> list[Batch]:
        return list(row_batches(images, scale, rows=np.flatnonzero(mask)))

    by_name = {name: chosen(attacked & (names == name)) for name in np.unique(names[attacked]).tolist()}
    return search(chosen(~attacked), by_name, **settings)
