"""Among a folder's or an archive's files that gave no image: which may hold images, and which are clutter."""

import io
import re
import struct
from contextlib import suppress

from PIL import Image

from sipts.errors import SiptsError
from sipts.images.containers import container_of
from sipts.images.files import File
from sipts.images.image_formats import IMAGE_SUFFIXES, format_of
from sipts.images.numpy_files import read_header

NESTED = "may hold images, but archives and arrays among other files are not opened; give its own path"
UNSUPPORTED = "may hold images, in a format that is not read"

OTHER_SUFFIXES = (
    *(".jxl", ".ico", ".tga", ".pcx", ".psd", ".qoi", ".dds", ".sgi", ".ras", ".pam", ".svg"),
    *(".exr", ".hdr", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm", ".mp4", ".mov", ".avi", ".mkv", ".webm"),
    *(".7z", ".rar", ".zst", ".h5", ".hdf5", ".mat", ".arrow", ".tfrecord"),
)
DOCUMENT_SUFFIXES = (".xlsx", ".docx", ".pptx", ".ods", ".odt", ".csv.gz", ".tsv.gz", ".txt.gz", ".json.gz")
"""These are packed as archives are."""

_PACKED = re.compile(rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|\x93NUMPY|.{257}ustar|....ftyp", re.DOTALL)
_RESOURCE_FORK = re.compile(r"[/\\](\._[^/\\]*$|__MACOSX[/\\])")
_TEXT_LIKE = ("BMP", "PPM", "XBM")
"""Pillow's tests for these formats also pass a note that starts with "BMW" or "Python", and C source."""


def why_unjudged(file: File, error: str) -> str | None:
    """What to report of a file that failed with `error`, or None if it is clutter.

    Content counts for more than a name, which an attacker chooses and most loaders ignore.
    """
    name = file.source.lower()
    if file.wanted or format_of(file.data):
        return error
    if name.endswith(DOCUMENT_SUFFIXES) and _PACKED.match(file.data):
        return None
    if _holds_labels(file.data):
        return None
    known = _PACKED.match(file.data) or _pillow_knows(file.data[:16])
    if not known and _RESOURCE_FORK.search(file.source):
        return None
    if name.endswith(IMAGE_SUFFIXES):
        return error
    if container_of(name):
        return NESTED
    return UNSUPPORTED if known or name.endswith(OTHER_SUFFIXES) else None


def _holds_labels(data: bytes) -> bool:
    """Whether it is a NumPy file with one row of text, or of integers that are wider than pixels."""
    with suppress(SiptsError):
        shape, dtype = read_header(io.BytesIO(data))
        return len(shape) < 2 and dtype.kind in "iuSU" and dtype.itemsize > 1
    return False


def _pillow_knows(start: bytes) -> bool:
    """By the first bytes alone. Nothing is parsed."""
    Image.init()
    for format, (_, accepts) in tuple(Image.OPEN.items()):
        with suppress(IndexError, struct.error):  # Some of the tests expect all 16 bytes.
            if format not in _TEXT_LIKE and accepts and accepts(start):
                return True
    return False
