"""What datasets and data loaders yield: an image, or a batch of them, together with labels."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.arrays import as_array, flat_image
from sipts.images.named_arrays import image_arrays, listed

MOST_PARTS = 5
"""A longer tuple or list is not one sample."""


def each(source: Any) -> Iterable[Any] | None:
    """The items of an iterable, or of a dataset that can only be indexed."""
    if isinstance(source, Iterable):
        return source
    if hasattr(source, "__getitem__") and hasattr(source, "__len__"):
        return (source[n] for n in range(len(source)))  # Python's own loop would wait for an IndexError.
    return None


def without_labels(sample: Any) -> Any:
    """The images of `(images, labels)` or of `{"image": …, "label": …}`. Anything else is returned as it is."""
    if isinstance(sample, Mapping):
        return without_labels(_image_entry(sample))
    if not (isinstance(sample, tuple | list) and 2 <= len(sample) <= MOST_PARTS):
        return sample
    images, *rest = sample
    others = [part for part in rest if not _is_label(part, images)]
    if len(others) == len(rest) or isinstance(images, Number):
        return sample
    if others and (isinstance(images, str) or not all(map(_is_name, others))):
        raise SiptsError("several parts of a labelled sample could be images; give only the right one")
    return without_labels(images)


def _image_entry(sample: Mapping[Any, Any]) -> Any:
    shapes = {str(name): np.shape(value) for name, value in sample.items() if hasattr(value, "__array__")}
    names = [str(name) for name, value in sample.items() if _is_image(value)] + image_arrays(shapes)
    if len(names) > 1:
        raise SiptsError(f"several entries of a dict could be the images ({listed(names)}); give only the right one")
    if not names:
        raise SiptsError(f"a dict holds no images, only {listed(list(map(str, sample))) or 'nothing'}; give its images")
    return next(value for name, value in sample.items() if str(name) == names[0])


def _is_image(value: Any) -> bool:
    """Whether it is a PIL image, a file's bytes, a cell that Hugging Face has not decoded, or a list of them."""
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value.get("bytes") if isinstance(value, Mapping) else value, Image.Image | bytes)


def _is_name(part: Any) -> bool:
    return isinstance(part, str) or (isinstance(part, list | tuple) and all(isinstance(name, str) for name in part))


def _is_label(part: Any, images: Any) -> bool:
    """A class, or one for each of a batch, plain or as probabilities. Nothing that could be an image is dropped."""
    if isinstance(part, Number):
        return True
    if not hasattr(part, "__array__"):
        return False
    batch = images.shape[:1] if getattr(images, "ndim", 0) > 1 else None
    match np.shape(part):
        case ():
            return True
        case (length,):
            return (length,) == batch or not flat_image(length)
        case (length, classes) if (length,) == batch:
            return classes == 1 or bool(np.allclose(as_array(part).sum(1), 1, atol=0.01))
    return False
