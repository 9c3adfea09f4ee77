"""The one form that every image takes once it is read: 8-bit, rows first, grey or RGB."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sipts.errors import SiptsError

Pixels = NDArray[np.uint8]

BATCH_BYTES = 4 << 20
DIGEST_BYTES = 16


@dataclass(frozen=True)
class Batch:
    """Images of one shape: C-contiguous N×H×W×C pixels, grey (C = 1) or RGB (C = 3), and a name for each."""

    pixels: Pixels
    sources: Sequence[str]
    lossy: bool = False
    """Whether these images were saved in a format that changes pixels, such as JPEG."""
    rounded: bool = False
    """Whether they were floats, which may have held detail finer than a grey level."""
    originals: Sequence[str] = ()
    """Each one's link to the clean image that it was made from ("" if unknown), or nothing if none is known."""
    encodings: Sequence[str] = ()
    """How each one's file was encoded, as `images.encodings` labels it, or nothing if they were not files."""

    def __len__(self) -> int:
        return len(self.pixels)

    def part(self, start: int, stop: int) -> "Batch":
        if start == 0 and stop >= len(self):
            return self
        fields = "pixels", "sources", "originals", "encodings"
        return replace(self, **{field: getattr(self, field)[start:stop] for field in fields})


@dataclass(frozen=True)
class Unreadable:
    """An image that could not be read, and one line that says why."""

    source: str
    error: str

    def __str__(self) -> str:
        return f"{self.source}: {self.error}"


def is_grey(pixels: Pixels) -> NDArray[np.bool_]:
    """For each of N×H×W×C images, whether its channels are equal."""
    if pixels.shape[-1] == 1:
        return np.ones(len(pixels), bool)
    # One row settles nearly every colour image, which spares a pass over the rest.
    grey = _channels_equal(pixels[:, pixels.shape[1] // 2, None])
    if grey.any():
        grey[grey] = _channels_equal(pixels[grey])
    return grey


def _channels_equal(pixels: Pixels) -> NDArray[np.bool_]:
    return ((pixels[..., 0] == pixels[..., 1]) & (pixels[..., 1] == pixels[..., 2])).all(axis=(1, 2))


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """The same N×H×W×C images with 1 or 3 channels. Colour is never discarded."""
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return np.repeat(pixels, 3, axis=-1)
    if not is_grey(pixels).all():
        raise SiptsError("the image is in colour, where a grey one is needed")
    return np.ascontiguousarray(pixels[..., :1])


def digests(pixels: Pixels) -> list[bytes]:
    """For each of N×H×W×C images, a hash of its size and pixels. Grey saved as RGB hashes as grey."""
    size = b"%d %d " % pixels.shape[1:3]
    hashes = []
    for image, grey in zip(pixels, is_grey(pixels).tolist(), strict=True):
        hashed = hashlib.sha256(size)
        hashed.update(np.ascontiguousarray(image[..., 0] if grey else image).data)
        hashes.append(hashed.digest()[:DIGEST_BYTES])
    return hashes


def digest(image: Pixels) -> str:
    """The hash of one H×W×C image, in hexadecimal."""
    return digests(image[None])[0].hex()
