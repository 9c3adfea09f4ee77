"""From an image file's bytes to its pixels."""

import re

import cv2
import numpy as np

from sipts.errors import SiptsError
from sipts.images.arrays import Array, to_8_bits, white_of, without_alpha
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.images.limits import MAX_PIXELS, TOO_MANY_PIXELS

NOT_AN_IMAGE = "not an image in a supported format, or damaged or cut short"
SEVERAL_FRAMES = "holds several frames or pages; save each as its own image"

# A broken file is reported once, by name, as an Unreadable.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def decode(data: bytes, source: str) -> Batch | Unreadable:
    """The one image in `data`, whatever its format."""
    try:
        return Batch(decode_pixels(data)[None], [source], is_lossy(data))
    except SiptsError as error:
        return Unreadable(source, str(error))


def decode_pixels(data: bytes) -> Pixels:
    """H×W×C pixels as they are stored: no EXIF rotation or colour profile is applied."""
    try:
        _, frames = cv2.imdecodemulti(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED, None, (0, 2))
    except cv2.error as error:
        raise SiptsError(TOO_MANY_PIXELS if "CV_IO_MAX_IMAGE" in str(error) else NOT_AN_IMAGE) from error
    if len(frames) != 1:  # Libraries differ on which frame is the image, so the classifier might see another.
        raise SiptsError(SEVERAL_FRAMES if frames else NOT_AN_IMAGE)
    image: Array = frames[0]
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise SiptsError(TOO_MANY_PIXELS)
    if image.dtype != np.uint8:
        image = to_8_bits(image, 65535 if image.dtype == np.uint16 else white_of(image))
    image = image[..., None] if image.ndim == 2 else without_alpha(image)
    return np.ascontiguousarray(image if image.shape[2] == 1 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)


def is_lossy(data: bytes) -> bool:
    """Whether the file is a JPEG, an AVIF or a lossy WebP."""
    if data.startswith(b"RIFF"):
        codec = re.search(rb"VP8([ L])", data)
        return codec is not None and codec[1] != b"L"
    return data.startswith(b"\xff\xd8") or data[4:11] == b"ftypavi"
