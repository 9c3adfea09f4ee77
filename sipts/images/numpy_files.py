"""Opening .npy and .npz files without loading them whole, and without ever unpickling."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from sipts.errors import SiptsError
from sipts.images.arrays import Array
from sipts.images.limits import check_expansion
from sipts.images.named_arrays import choose, image_arrays

OBJECTS = "holds pickled Python objects, which are never loaded; save one numeric array, or image files"


def npy_array(path: Path) -> Iterator[Array]:
    with path.open("rb") as file:
        _, dtype = read_header(file)
    if dtype.hasobject:
        raise SiptsError(OBJECTS)
    try:
        array = npy.open_memmap(path, mode="r")
    except ValueError as error:
        raise SiptsError("is cut short: it holds fewer values than its header says") from error
    yield array


def npz_array(path: Path, key: str | None) -> Iterator[Array]:
    """The array is unpacked to a temporary file, so that it can be mapped."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        member = _image_member(archive, key)
        check_expansion(path.stat().st_size, member.file_size)
        unpacked = Path(folder, "images.npy")
        with archive.open(member) as packed, unpacked.open("wb") as file:
            shutil.copyfileobj(packed, file)
        yield from npy_array(unpacked)


def _image_member(archive: zipfile.ZipFile, key: str | None) -> zipfile.ZipInfo:
    headers = {}
    for member in archive.infolist():
        if member.filename.endswith(".npy"):
            with archive.open(member) as file:
                headers[member.filename.removesuffix(".npy")] = read_header(file)
    candidates = image_arrays({name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "buif"})
    if not (key or candidates) and any(dtype.hasobject for _, dtype in headers.values()):
        raise SiptsError(OBJECTS)
    return archive.getinfo(f"{choose(list(headers), candidates, key)}.npy")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(file)
    except Exception as error:  # NumPy parses the header as Python, so a damaged one fails in many ways.
        raise SiptsError("is not a NumPy array file (pickles are never loaded)") from error
    return shape, dtype
