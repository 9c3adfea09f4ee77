"""The image formats that are read. No other of Pillow's parsers ever sees a file, and some of them run programs."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.Image import Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from sipts.errors import SiptsError

NOT_AN_IMAGE = "not an image in a supported format, or damaged or cut short"


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    signature: bytes
    """A regular expression for the start of a file."""
    open: Callable[[IO[bytes]], Image]
    """Pillow's own class, since `Image.open` would apply a pixel limit that belongs to the user's program."""


def _open_heif(file: IO[bytes]) -> Image:
    from pillow_heif import HeifImageFile

    return HeifImageFile(file)


FORMATS = (
    Format((".png", ".apng"), rb"\x89PNG", PngImageFile),
    Format((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), rb"\xff\xd8\xff", JpegImageFile),
    Format((".webp",), rb"RIFF....WEBP", WebPImageFile),
    Format((".avif",), rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,16}avi[fs])", AvifImageFile),
    Format((".heic", ".heif", ".hif"), rb"....ftyp(?:he[iv][cxms]|m[is]f1)", _open_heif),
    Format((".bmp",), rb"BM.{13}\0\0\0", BmpImageFile),
    Format((".gif",), rb"GIF8[79]a", GifImageFile),
    Format((".tif", ".tiff"), rb"(?:II|MM)(?:[*+]\0|\0[*+])", TiffImageFile),
    Format((".jp2", ".j2k", ".jpx"), rb"\xffO\xffQ|\0\0\0\x0cjP  ", Jpeg2KImageFile),
    Format((".pbm", ".pgm", ".ppm", ".pnm", ".pfm"), rb"P(?:[1-6f]|0CMYK|y[A-Z]+)\s+[#\d]", PpmImageFile),
)
IMAGE_SUFFIXES = tuple(suffix for format in FORMATS for suffix in format.suffixes)

_SIGNATURES = re.compile(b"|".join(b"(%s)" % format.signature for format in FORMATS), re.DOTALL)


def format_of(data: bytes) -> Format | None:
    found = _SIGNATURES.match(data)
    return FORMATS[found.lastindex - 1] if found and found.lastindex else None


def open_image(data: bytes) -> Image:
    """The image with only its header read."""
    if (format := format_of(data)) is None:
        raise SiptsError(NOT_AN_IMAGE)
    return format.open(io.BytesIO(data))


def is_lossy(image: Image, data: bytes = b"") -> bool:
    """Only the bytes of a WebP file tell which of its two codecs wrote it."""
    if image.format == "WEBP":
        codec = re.search(rb"VP8([ L])", data)
        return codec is not None and codec[1] != b"L"
    return image.format in ("JPEG", "MPO", "AVIF", "HEIF")
