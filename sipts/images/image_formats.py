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
from sipts.images.encodings import LOSSLESS, UNKNOWN, of_jpeg, of_tiff, of_webp

NOT_AN_IMAGE = "not an image in a supported format, or damaged or cut short"


@dataclass(frozen=True)
class Format:
    name: str
    """Pillow's."""
    suffixes: tuple[str, ...]
    signature: bytes
    """A regular expression for the start of a file."""
    open: Callable[[IO[bytes]], Image]
    """Pillow's own class, since `Image.open` would apply a pixel limit that belongs to the user's program."""
    encoding: str | Callable[[Image, bytes], str] = LOSSLESS


def _open_heif(file: IO[bytes]) -> Image:
    from pillow_heif import HeifImageFile

    return HeifImageFile(file)


FORMATS = (
    Format("PNG", (".png", ".apng"), rb"\x89PNG", PngImageFile),
    Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), rb"\xff\xd8\xff", JpegImageFile, of_jpeg),
    Format("WEBP", (".webp",), rb"RIFF....WEBP", WebPImageFile, of_webp),
    Format("AVIF", (".avif",), rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,16}avi[fs])", AvifImageFile, "avif"),
    Format("HEIF", (".heic", ".heif", ".hif"), rb"....ftyp(?:he[iv][cxms]|m[is]f1)", _open_heif, "heic"),
    Format("BMP", (".bmp",), rb"BM.{13}\0\0\0", BmpImageFile),
    Format("GIF", (".gif",), rb"GIF8[79]a", GifImageFile),
    Format("TIFF", (".tif", ".tiff"), rb"(?:II|MM)(?:[*+]\0|\0[*+])", TiffImageFile, of_tiff),
    Format("JPEG2000", (".jp2", ".j2k", ".jpx"), rb"\xffO\xffQ|\0\0\0\x0cjP  ", Jpeg2KImageFile, UNKNOWN),
    Format("PPM", (".pbm", ".pgm", ".ppm", ".pnm", ".pfm"), rb"P(?:[1-6f]|0CMYK|y[A-Z]+)\s+[#\d]", PpmImageFile),
)
IMAGE_SUFFIXES = tuple(suffix for format in FORMATS for suffix in format.suffixes)

_ENCODINGS = {format.name: format.encoding for format in FORMATS} | {"MPO": of_jpeg}
_SIGNATURES = re.compile(b"|".join(b"(%s)" % format.signature for format in FORMATS), re.DOTALL)


def format_of(data: bytes) -> Format | None:
    found = _SIGNATURES.match(data)
    return FORMATS[found.lastindex - 1] if found and found.lastindex else None


def open_image(data: bytes) -> Image:
    """The image with only its header read."""
    if (format := format_of(data)) is None:
        raise SiptsError(NOT_AN_IMAGE)
    return format.open(io.BytesIO(data))


def encoding_of(image: Image, data: bytes) -> str:
    """`data` is the image's file, or empty."""
    encoding = _ENCODINGS.get(image.format or "", UNKNOWN)
    return encoding if isinstance(encoding, str) else encoding(image, data)
