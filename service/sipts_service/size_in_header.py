"""An image's size from its header. A few kilobytes can decode to a gigabyte, so a file's length says nothing."""

import io
import struct

from PIL.JpegImagePlugin import JpegImageFile

PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
JPEG_START = b"\xff\xd8\xff"
JPEG_HEADER_BYTES = 64 << 10


def declared_size(data: bytes) -> tuple[int, int] | None:
    """The width and height of a PNG or a JPEG, or None if only decoding would tell."""
    try:
        if data.startswith(PNG_START):  # Pillow would take longer over this than a small image takes to decode.
            return struct.unpack_from(">II", data, len(PNG_START))
        if data.startswith(JPEG_START):
            return JpegImageFile(io.BytesIO(data[:JPEG_HEADER_BYTES])).size
    except (struct.error, SyntaxError, OSError, ValueError):
        pass
    return None
