"""How a slice of a dataset is stored: a blob of raw pixels, and a small blob that describes each image."""

import functools
import hashlib
import json
import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sipts.frozen import Frozen
from sipts.images.batch import DIGEST_BYTES, Batch, Pixels, digests

THUMBNAIL_SIDE = 20

RECORD = np.dtype(
    [
        ("digest", f"S{DIGEST_BYTES}"),
        ("original", f"S{DIGEST_BYTES}"),  # Empty where it is unknown.
        ("height", "<u4"),
        ("width", "<u4"),
        ("channels", "u1"),
        ("thumbnail", "u1", THUMBNAIL_SIDE**2),
    ]
)
Records = NDArray[Any]

_WORD = np.dtype("<u4")


class Blobs(Protocol):
    """Bytes by their SHA-256, in hexadecimal: a dict, or a table."""

    def __getitem__(self, hash: str, /) -> bytes: ...

    def __setitem__(self, hash: str, data: bytes, /) -> None: ...


class Chunk(Frozen):
    hash: str
    """The blob of pixels: the number of runs, the shape of each, and then their values."""
    index: str
    """The blob with a RECORD for each image, and then their names as JSON."""
    count: int
    values: int


def records_of(batch: Batch) -> Records:
    records = np.zeros(len(batch), RECORD)
    records["digest"] = digests(batch.pixels)
    if batch.originals:
        records["original"] = [bytes.fromhex(original) for original in batch.originals]
    records["height"], records["width"], records["channels"] = batch.pixels.shape[1:]
    records["thumbnail"] = thumbnails(batch.pixels)
    return records


def thumbnails(pixels: Pixels) -> Pixels:
    """Single values from a grid over each image, with the channels in turn.

    Averaging would hide what tells a twin from a look-alike: that no value moved far, or that most never moved.
    """
    return pixels.reshape(len(pixels), -1).take(_grid(*pixels.shape[1:]), axis=1)


@functools.lru_cache(1024)
def _grid(height: int, width: int, channels: int) -> NDArray[np.intp]:
    row, column = np.divmod(np.arange(THUMBNAIL_SIDE**2), THUMBNAIL_SIDE)
    y, x = (2 * row + 1) * height // (2 * THUMBNAIL_SIDE), (2 * column + 1) * width // (2 * THUMBNAIL_SIDE)
    return (y * width + x) * channels + (row + column) % channels


def save_chunk(blobs: Blobs, batches: Sequence[Batch], records: Records) -> Chunk:
    runs = [(sum(map(len, run)), *shape) for shape, run in groupby(batches, key=lambda batch: batch.pixels.shape[1:])]
    header = np.append(len(runs), runs).astype(_WORD)
    names = json.dumps([source for batch in batches for source in batch.sources])
    return Chunk(
        hash=_put(blobs, b"".join([header.data, *(batch.pixels.data for batch in batches)])),
        index=_put(blobs, records.tobytes() + names.encode()),
        count=len(records),
        values=sum(batch.pixels.size for batch in batches),
    )


def load_chunk(blobs: Blobs, hash: str) -> list[Pixels]:
    """A chunk's images in order, as runs of one shape. Every grey image has one channel."""
    data = bytearray(blobs[hash])  # Numba would compile each kernel a second time for read-only arrays.
    count = int(np.frombuffer(data, _WORD, 1)[0])
    shapes = np.frombuffer(data, _WORD, 4 * count, _WORD.itemsize).reshape(count, 4)
    offset = _WORD.itemsize + shapes.nbytes
    runs = []
    for shape in shapes.tolist():
        runs.append(np.frombuffer(data, np.uint8, math.prod(shape), offset).reshape(shape))
        offset += runs[-1].size
    return runs


def load_records(blobs: Blobs, chunk: Chunk) -> Records:
    return np.frombuffer(blobs[chunk.index], RECORD, chunk.count)


def sources(blobs: Blobs, chunk: Chunk) -> list[str]:
    """The name of each image in the chunk."""
    return json.loads(blobs[chunk.index][chunk.count * RECORD.itemsize :])


def _put(blobs: Blobs, data: bytes) -> str:
    hash = hashlib.sha256(data).hexdigest()
    blobs[hash] = data
    return hash
