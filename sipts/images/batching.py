"""Joining images that were read one by one into batches."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sipts.images.batch import BATCH_BYTES, Batch, Pixels, Unreadable
from sipts.images.encodings import UNKNOWN, is_lossy


class Single(NamedTuple):
    """One image that waits to be batched with its neighbours."""

    pixels: Pixels
    source: str
    encoding: str = UNKNOWN
    rounded: bool = False
    original: str = ""


Item = Batch | Unreadable | Single


def batched(items: Iterable[Item]) -> Iterator[Batch | Unreadable]:
    run: list[Single] = []
    for item in items:
        if run and not (isinstance(item, Single) and _continues(run, item)):
            yield _stack(run)
            run = []
        if isinstance(item, Single):
            run.append(item)
        else:
            yield item
    if run:
        yield _stack(run)


def _continues(run: list[Single], image: Single) -> bool:
    last = run[-1]
    alike = image.pixels.shape == last.pixels.shape and image.rounded == last.rounded
    alike &= is_lossy(image.encoding) == is_lossy(last.encoding)
    return alike and (len(run) + 1) * image.pixels.size <= BATCH_BYTES


def _stack(run: list[Single]) -> Batch:
    images, sources, encodings, rounded, originals = zip(*run, strict=True)
    pixels = np.array(images) if len(run) > 1 else np.ascontiguousarray(images[0])[None]
    return Batch(pixels, sources, is_lossy(encodings[0]), rounded[0], originals if any(originals) else (), encodings)
