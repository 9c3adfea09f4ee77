"""Files read into memory: one that the user named, or all those in a folder."""

import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sipts.errors import SiptsError
from sipts.images.image_formats import IMAGE_SUFFIXES
from sipts.images.limits import MAX_CLUTTER_BYTES, MAX_FILE_BYTES, TOO_MANY_BYTES, TOO_MANY_UNNAMED_BYTES
from sipts.images.provenance_files import ORIGINALS, PIPELINE, is_pipeline, parse_originals

# zipfile raises RuntimeError for a member that is encrypted or packed by a method that it lacks.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
NOT_A_FILE = "is a link, a pipe or a device, and not a file"
HEAD_BYTES = 1024
"""Enough of a file to tell what kind it is."""

InMemory = bytes | bytearray | memoryview | io.IOBase
"""An image file that is given as its bytes, or open."""

_MAY_BE_LARGE = (*IMAGE_SUFFIXES, ORIGINALS)
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_NUMBER = re.compile(r"[0-9]+")


class File(NamedTuple):
    source: str
    data: bytes = b""
    error: str = ""
    """Why the bytes could not be had, or only the first of them."""
    original: str = ""
    """Its link in an originals.json."""
    wanted: bool = False
    """Whether it can never be taken for clutter: the user named it, or there is no telling what it holds."""


def one_file(given: str | os.PathLike[str] | InMemory, name: str) -> File:
    """A file that the user gave, and so an image whatever its suffix. `name` is for one that has no path."""
    source = name if isinstance(given, InMemory) else printable(str(Path(given)))
    try:
        if isinstance(given, io.IOBase):
            return given_bytes(source, given.read())
        if isinstance(given, InMemory):
            return given_bytes(source, given)
        if Path(given).stat().st_size > MAX_FILE_BYTES:
            return File(source, error=TOO_MANY_BYTES, wanted=True)
        return given_bytes(source, Path(given).read_bytes())
    except (OSError, ValueError, TypeError) as error:  # A stream may be closed, or give text.
        return unseen(source, error)


def given_bytes(source: str, data: bytes | bytearray | memoryview) -> File:
    if len(data) > MAX_FILE_BYTES:
        return File(source, error=TOO_MANY_BYTES, wanted=True)
    return File(source, bytes(data), wanted=True)


def folder_files(folder: Path) -> Iterator[File]:
    return _walk(str(folder), {}, frozenset())


def fetch(source: str, size: int, read: Callable[[int], bytes], original: str = "") -> File:
    """One of many files, within the limits on size."""
    source = printable(source)
    if size > MAX_FILE_BYTES:
        return File(source, read(HEAD_BYTES), TOO_MANY_BYTES)
    if size > MAX_CLUTTER_BYTES and not source.lower().endswith(_MAY_BE_LARGE):
        return File(source, read(HEAD_BYTES), TOO_MANY_UNNAMED_BYTES)
    return File(source, read(size), "", original)


def unseen(source: str, error: Exception) -> File:
    return File(printable(source), error=reason_of(error), wanted=True)


def add_originals(originals: dict[str, str], file: File, folder: str, exists: Callable[[str], bool]) -> Iterator[File]:
    """Take the links from an originals.json, or yield it with its fault."""
    try:
        if file.error:
            raise SiptsError(file.error)
        originals |= parse_originals(file.data, folder, exists)
    except SiptsError as error:
        yield unseen(file.source, error)


def reason_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def natural(name: str) -> tuple[str, str]:
    """A sort key that puts 2.png before 10.png, and orders a zip's paths as a walk of the folder would."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name).replace("/", "\0"), name


def printable(name: str) -> str:
    """File names need not be valid Unicode, but JSON and databases must be."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def _walk(folder: str, originals: dict[str, str], above: frozenset[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that is being read.
        return
    with os.scandir(folder) as scan:
        entries = {entry.name: entry for entry in scan}
    prefix = folder.rstrip(os.sep) + os.sep
    if ORIGINALS in entries and entries[ORIGINALS].is_file():
        file, originals = _read_file(entries.pop(ORIGINALS).path), dict(originals)
        yield from add_originals(originals, file, prefix.replace(os.sep, "/"), os.path.exists)
        if PIPELINE in entries and entries[PIPELINE].is_file() and is_pipeline(_read_file(prefix + PIPELINE).data):
            del entries[PIPELINE]
    for name in sorted(entries, key=natural):
        entry, path = entries.pop(name), prefix + name
        try:
            if entry.is_file():
                yield _read_file(path, originals.get(path.replace(os.sep, "/"), "") if originals else "")
            elif entry.is_dir():
                yield from _walk(path, originals, above | {real})
            else:
                yield File(printable(path), error=NOT_A_FILE)
        except OSError as error:
            yield unseen(path, error)


def _read_file(path: str, original: str = "") -> File:
    """In four system calls, where a file object makes eight, since a folder's files are read on one core."""
    try:
        descriptor = os.open(path, _READ_BYTES)
        try:
            return fetch(path, os.fstat(descriptor).st_size, partial(os.read, descriptor), original)
        finally:
            os.close(descriptor)
    except OSError as error:
        return unseen(path, error)
