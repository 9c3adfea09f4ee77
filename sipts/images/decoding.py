"""From an image file, or a PIL image, to the pixels that `Image.open(file).convert("RGB")` gives a classifier."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.arrays import TRANSPARENT, Array, to_8_bits
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.images.image_formats import NOT_AN_IMAGE, is_lossy, open_image
from sipts.images.limits import MAX_PIXELS, TOO_MANY_PIXELS

SEVERAL_FRAMES = "holds several frames or pages; save each as its own image"
TWO_READINGS = "is deep grey that shows one picture if scaled to 8 bits and another if clipped; save it with 8 bits"

STRIP_PIXELS = 1 << 16
ONE_MAIN_FRAME = ("MPO", "HEIF")
"""A phone's photograph may carry previews and depth maps, but every library shows the same frame of it."""


class Decoded(NamedTuple):
    pixels: Pixels
    """H×W×C."""
    lossy: bool


def decode(data: bytes, source: str) -> Batch | Unreadable:
    """The one image in `data`, whatever its format."""
    try:
        pixels, lossy = decode_image(data)
    except SiptsError as error:
        return Unreadable(source, str(error))
    return Batch(pixels[None], [source], lossy)


def decode_pixels(data: bytes) -> Pixels:
    return decode_image(data).pixels


def decode_image(source: bytes | Image.Image) -> Decoded:
    try:
        image, data = (open_image(source), source) if isinstance(source, bytes) else (source, b"")
        return Decoded(_pixels(image), is_lossy(image, data))
    except SiptsError:
        raise
    except Image.DecompressionBombError as error:
        raise SiptsError(TOO_MANY_PIXELS) from error
    except MemoryError as error:
        raise SiptsError("too large for the memory that is free") from error
    except Exception as error:  # Pillow's parsers are Python, and a damaged file fails them in many ways.
        raise SiptsError(NOT_AN_IMAGE) from error


def _pixels(image: Image.Image) -> Pixels:
    # Libraries differ on which frame is the image, so the classifier might see another.
    if getattr(image, "is_animated", False) and image.format not in ONE_MAIN_FRAME:
        raise SiptsError(SEVERAL_FRAMES)
    if math.prod(image.size) > MAX_PIXELS:
        raise SiptsError(TOO_MANY_PIXELS)
    image.load()
    if image.mode.startswith(("I", "F")):
        image = _with_8_bits(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            raise SiptsError(TRANSPARENT)
    return _as_array(image if image.mode == mode else image.convert(mode))


def _as_array(image: Image.Image) -> Pixels:
    """A large image goes by strips, since Pillow's own export would make two more copies of it."""
    width, height = image.size
    if width * height <= STRIP_PIXELS:
        return np.frombuffer(bytearray(image.tobytes()), np.uint8).reshape(height, width, -1)
    pixels, rows = np.empty((height, width, len(image.mode)), np.uint8), max(1, STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        pixels[top : top + rows] = np.atleast_3d(np.asarray(strip))
    return pixels


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Pillow brings deep colour to 8 bits itself, but clips deep grey at 255, where other libraries scale it."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= (255 if image.mode == "F" else 65535):
        raise SiptsError(f"holds values from {low:.4g} to {high:.4g}, which are not pixels; save it with 8 bits")
    if high > 255:
        _check_one_reading(values)
        levels = to_8_bits(values, 65535)
    elif image.mode == "F" and high <= 1:
        levels = to_8_bits(values, 1)
    else:
        levels = values.astype(np.uint8)
    grey = Image.fromarray(levels)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _check_one_reading(values: Array) -> None:
    """Scaling must lose no picture that clipping shows: one below 256, or one of 12 bits or fewer."""
    lit = np.count_nonzero(values)
    if lit - np.count_nonzero(values > 255) > values.size / 100 or np.count_nonzero(values > 4095) < lit / 20:
        raise SiptsError(TWO_READINGS)
