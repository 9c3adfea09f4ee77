"""Images as machine-learning frameworks hand them over: one array with a row an image, and a label for each."""

from typing import Any

import numpy as np

from sipts.engine.local import search
from sipts.engine.records import SearchResult
from sipts.errors import SiptsError
from sipts.images.arrays import Array, as_array, flat_side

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


def search_labelled(images: Array, labels: Any, attacks: Any = None, **settings: Any) -> SearchResult:
    """Search for what tells the rows labelled 1 from those labelled 0. `attacks` may name each row's attack."""
    labels = as_array(labels)
    if labels.shape != (len(images),) or set(labels.tolist()) != {0, 1}:
        raise SiptsError("Give a label for each image: 0 for clean and 1 for adversarial, with some of each.")
    names = np.full(len(images), UNNAMED_ATTACK) if attacks is None else np.asarray(attacks, str)
    if names.shape != labels.shape:
        raise SiptsError("Give an attack's name for each image. Those of clean images are ignored.")
    attacked = labels == 1
    by_name = {name: images[attacked & (names == name)] for name in np.unique(names[attacked]).tolist()}
    return search(images[~attacked], by_name, **settings)
