"""From an image file, or a PIL image, to the pixels that `Image.open(file).convert("RGB")` gives a classifier."""

import math
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from sipts.errors import SiptsError
from sipts.images.arrays import Array, to_8_bits
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.images.encodings import is_lossy
from sipts.images.image_formats import NOT_AN_IMAGE, encoding_of, open_image
from sipts.images.limits import MAX_PIXELS, TOO_MANY_PIXELS
from sipts.images.preparing import prepare
from sipts.images.transparency import flattened
from sipts.pipeline import Pipeline

SEVERAL_FRAMES = "holds several frames or pages; save each as its own image"
TWO_READINGS = "is deep grey that shows one picture if scaled to 8 bits and another if clipped; save it with 8 bits"

STRIP_PIXELS = 1 << 16
ONE_MAIN_FRAME = ("MPO", "HEIF")
"""A phone's photograph may carry previews and depth maps, but every library shows the same frame of it."""


class Decoded(NamedTuple):
    pixels: Pixels
    """H×W×C."""
    encoding: str


def decode(data: bytes, source: str, pipeline: Pipeline | None = None) -> Batch | Unreadable:
    """The one image in `data`, whatever its format, after any pipeline."""
    try:
        pixels, encoding = decode_image(data, pipeline)
    except SiptsError as error:
        return Unreadable(source, str(error))
    return Batch(pixels[None], [source], is_lossy(encoding), encodings=[encoding])


def decode_pixels(data: bytes) -> Pixels:
    return decode_image(data).pixels


def decode_image(source: bytes | Image.Image, pipeline: Pipeline | None = None) -> Decoded:
    try:
        image, data = (open_image(source), source) if isinstance(source, bytes) else (source, b"")
        plain = _grey_or_rgb(image, pipeline)
        return Decoded(_prepared(plain, pipeline) if pipeline else _as_array(plain), encoding_of(image, data))
    except SiptsError:
        raise
    except Image.DecompressionBombError as error:
        raise SiptsError(TOO_MANY_PIXELS) from error
    except MemoryError as error:
        raise SiptsError("too large for the memory that is free") from error
    except Exception as error:  # Pillow's parsers are Python, and a damaged file fails them in many ways.
        raise SiptsError(NOT_AN_IMAGE) from error


def _grey_or_rgb(image: Image.Image, pipeline: Pipeline | None) -> Image.Image:
    # Libraries differ on which frame is the image, so the classifier might see another.
    if getattr(image, "is_animated", False) and image.format not in ONE_MAIN_FRAME:
        raise SiptsError(SEVERAL_FRAMES)
    if math.prod(image.size) > MAX_PIXELS:
        raise SiptsError(TOO_MANY_PIXELS)
    image.load()
    if pipeline and pipeline.exif_rotation and image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = _with_8_bits(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = flattened(image.convert("RGBA"), pipeline)
        if pipeline and pipeline.background and len(set(pipeline.background)) > 1:
            mode = "RGB"
    return image if image.mode == mode else image.convert(mode)


def _prepared(image: Image.Image, pipeline: Pipeline) -> Pixels:
    """Pillow shrinks a photograph here, since a trip to NumPy and back at full size would take longer than that."""
    height, width = pipeline.resized(image.height, image.width)
    resampling = Image.Resampling.__members__.get(pipeline.interpolation.upper())
    if resampling is not None and height * width < math.prod(image.size):
        image, pipeline = image.resize((width, height), resampling), pipeline.model_copy(update={"resize": None})
    return prepare(pipeline, _as_array(image)) if changes_size(pipeline) else _as_array(image)


def changes_size(pipeline: Pipeline | None) -> bool:
    return pipeline is not None and pipeline.changes_size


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
