"""Handing judged pixels to a classifier."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from sipts.errors import SiptsError
from sipts.images.batch import Pixels

DTYPES = {1: np.float32, 255: np.uint8, 65535: np.uint16}


def usual_input(classifier: Any, pixels: Pixels, white: int | None) -> Any:
    """N×H×W×C pixels as a torch module takes them, on its device and in its dtype, or else as an array."""
    torch = sys.modules.get("torch")  # Where it has not been imported, nothing is a module.
    if torch is None or not isinstance(classifier, torch.nn.Module):
        return (np.arange(256) * (white or 255) / 255).astype(DTYPES[white or 255])[pixels]
    weights = (tensor for tensor in chain(classifier.parameters(), classifier.buffers()) if tensor.is_floating_point())
    like = next(weights, torch.empty(0))
    levels = np.arange(256) * (white or 1) / 255
    return like.new_tensor(levels)[torch.from_numpy(pixels).to(like.device).int()].permute(0, 3, 1, 2).contiguous()


def classify(classifier: Callable[[Pixels], Any], images: Sequence[Pixels]) -> Any:
    """The outputs for H×W×C images. Those of several sizes take a call for each, and give a list of rows."""
    by_shape = defaultdict(list)
    for n, image in enumerate(images):
        by_shape[image.shape].append(n)
    if len(by_shape) < 2:
        return classifier(np.array(images)) if images else None
    rows: dict[int, Any] = {}
    for numbers in by_shape.values():
        outputs: Any = classifier(np.array([images[n] for n in numbers]))
        if isinstance(outputs, Mapping | tuple) or not isinstance(outputs, Sized) or len(outputs) != len(numbers):
            raise SiptsError("The images differ in size, so the classifier must return a row for each of its inputs.")
        rows.update(zip(numbers, outputs, strict=True))  # type: ignore[call-overload]
    return [rows[n] for n in range(len(images))]
