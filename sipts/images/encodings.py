"""Labels for how a file was encoded, such as "lossless", "jpeg 75" or "webp"."""

import functools
import io
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image

LOSSLESS = "lossless"
UNKNOWN = "unknown"
"""An array, or a file that does not tell."""


def is_lossy(encoding: str) -> bool:
    return encoding not in (LOSSLESS, UNKNOWN)


def alike(first: str, second: str) -> bool:
    """Of one format, and of about one quality where both say."""
    (format, _, quality), (other_format, _, other_quality) = first.partition(" "), second.partition(" ")
    return format == other_format and not (quality and other_quality and abs(int(quality) - int(other_quality)) > 5)


def of_jpeg(image: Image.Image, data: bytes) -> str:
    """With the quality at which libjpeg writes the nearest luminance table. A camera's own table is near one too."""
    tables = getattr(image, "quantization", None)
    return f"jpeg {_quality(tuple(tables[min(tables)]))}" if tables else "jpeg"


def of_tiff(image: Image.Image, data: bytes) -> str:
    return "jpeg" if "jpeg" in image.info.get("compression", "") else LOSSLESS


def of_webp(image: Image.Image, data: bytes) -> str:
    """Only the bytes tell which of its two codecs wrote it."""
    codec = re.search(rb"VP8([ L])", data)
    return UNKNOWN if codec is None else LOSSLESS if codec[1] == b"L" else "webp"


@functools.lru_cache(256)
def _quality(table: tuple[int, ...]) -> int:
    return int(np.abs(_usual_tables() - table).sum(1).argmin()) + 1


@functools.cache
def _usual_tables() -> NDArray[np.int64]:
    """For qualities 1 to 100."""
    tables = []
    for quality in range(1, 101):
        Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=quality)
        tables.append(Image.open(file, formats=["JPEG"]).quantization[0])  # type: ignore[attr-defined]
    return np.array(tables)
