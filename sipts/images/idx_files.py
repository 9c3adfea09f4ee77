"""IDX, the format of MNIST and its kin: a magic number, three sizes and then the pixels."""

import gzip
import math
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sipts.errors import SiptsError
from sipts.images.arrays import Array
from sipts.images.limits import check_expansion

HEADER = struct.Struct(">4I")
GREY_IMAGES = 0x0803


def idx_array(path: Path) -> Iterator[Array]:
    """The pixels are unpacked to a temporary file, so that they can be mapped."""
    with (
        (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file,
        tempfile.TemporaryFile() as unpacked,
    ):
        magic, *shape = HEADER.unpack(file.read(HEADER.size).ljust(HEADER.size))
        if magic != GREY_IMAGES or not (size := math.prod(shape)):
            raise SiptsError("is not an IDX file of 8-bit images")
        check_expansion(path.stat().st_size, size)
        while unpacked.tell() <= size and (data := file.read(1 << 20)):
            unpacked.write(data)
        if unpacked.tell() != size:
            raise SiptsError("is damaged or cut short: it does not hold as many pixels as its header says")
        unpacked.flush()
        yield np.memmap(unpacked, np.uint8, "r", shape=(*shape, 1))
