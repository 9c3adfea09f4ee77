"""Look over the clean images, then serve them in batches small enough to attack."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.errors import SiptsError
from sipts.images.batch import Batch, Pixels, Unreadable, digests, with_channels
from sipts.images.read import read

# A kill loses one batch at most, and gradients take many times the memory of the images.
BATCH_IMAGES = 32
BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Survey:
    """What one pass over the clean images found."""

    path: Path
    count: int
    fingerprint: str
    folder_classes: NDArray[np.int64] | None
    """The number that names each image's folder, if every folder is so named."""
    specimens: list[Pixels]
    """A batch of one image for each size."""


def survey(path: Path) -> Survey:
    """Read every image once, so that bad input is refused before any slow work."""
    hasher = hashlib.sha256()
    folders: list[str] = []
    by_size: dict[tuple[int, ...], Pixels] = {}
    channels = 1
    for batch in _readable(path):
        hasher.update(b"".join(digests(batch.pixels)))
        folders += [Path(source).parent.name for source in batch.sources]
        by_size[batch.pixels.shape[1:3]] = batch.pixels[:1].copy()
        # Sets of photographs hold the odd grey file, which the classifier still wants as RGB.
        channels = max(channels, batch.pixels.shape[-1])
    numbered = all(folder.isdecimal() and len(folder) < 10 for folder in folders)
    classes = np.array([int(folder) for folder in folders]) if numbered else None
    if classes is not None:
        hasher.update(classes.tobytes())
    specimens = [with_channels(pixels, channels) for pixels in by_size.values()]
    return Survey(path, len(folders), hasher.hexdigest(), classes, specimens)


def batches(clean: Survey, chosen: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.int64], Pixels]]:
    """The chosen images, each batch with its images' positions among all the clean ones."""
    channels = clean.specimens[0].shape[-1]
    start = 0
    for batch in _readable(clean.path):
        pixels = with_channels(batch.pixels, channels)
        rows = np.flatnonzero(chosen[start : start + len(batch)])
        size = max(1, min(BATCH_IMAGES, BATCH_VALUES // pixels[0].size))
        for first in range(0, len(rows), size):
            part = rows[first : first + size]
            yield start + part, pixels[part]
        start += len(batch)


def _readable(path: Path) -> Iterator[Batch]:
    for item in read(path):
        if isinstance(item, Unreadable):
            raise SiptsError(f"{item.source}: {item.error}")
        yield item
