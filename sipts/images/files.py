"""The files in a folder or an archive. Members are read into memory, and never written anywhere."""

import json
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sipts.images.batch import DIGEST_BYTES
from sipts.images.limits import MAX_CLUTTER_BYTES, MAX_FILE_BYTES, TOO_MANY_BYTES, check_expansion

ORIGINALS = "originals.json"
"""Beside attacked images, this file maps each one's relative path to the digest of its clean original."""

# Among other files, one of these that fails to decode is a broken image. Any other that fails is clutter.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".jxl"),
)

# zipfile raises RuntimeError for a member that is encrypted or packed by a method that it lacks.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)

Skipped = Callable[[str], None]

_WANTED = (*IMAGE_SUFFIXES, ORIGINALS)
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_NUMBER = re.compile(r"[0-9]+")
_DIGEST = re.compile(f"[0-9a-f]{{{2 * DIGEST_BYTES}}}")
_HIDDEN = re.compile(r"(^|/)(\.(?!\.?/)|__MACOSX(/|$))")


class File(NamedTuple):
    source: str
    data: bytes = b""
    error: str = ""
    """Why the bytes could not be had."""
    original: str = ""


def single_file(path: Path) -> File:
    """A file that the user named, and so an image whatever its suffix."""
    source = _printable(str(path))
    if path.stat().st_size > MAX_FILE_BYTES:
        return File(source, error=TOO_MANY_BYTES)
    try:
        return File(source, path.read_bytes())
    except OSError as error:
        return File(source, error=describe(error))


def folder_files(folder: Path, skipped: Skipped) -> Iterator[File]:
    return _walk(str(folder), {}, frozenset(), skipped)


def zip_files(path: Path, skipped: Skipped) -> Iterator[File]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        check_expansion(path.stat().st_size, sum(member.file_size for member in members))

        def fetch(member: zipfile.ZipInfo, original: str = "") -> File:
            return _fetch(f"{path}/{member.filename}", member.file_size, partial(_unzip, archive, member), original)

        originals: dict[str, str] = {}
        for member in members:
            if member.filename.rpartition("/")[2] == ORIGINALS:
                originals |= _originals(fetch(member), member.filename.removesuffix(ORIGINALS))
        for member in sorted(members, key=lambda member: _natural(member.filename)):
            if _HIDDEN.search(member.filename):
                skipped(f"{path}/{member.filename}")
            elif member.filename.rpartition("/")[2] != ORIGINALS:
                yield fetch(member, originals.get(member.filename, ""))


def tar_files(path: Path, skipped: Skipped) -> Iterator[File]:
    """In stored order, because a compressed tar can only be read from front to back."""
    packed = path.stat().st_size
    unpacked = 0
    with tarfile.open(path) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header it has seen.
            unpacked += tarfile.BLOCKSIZE + member.size
            check_expansion(packed, unpacked)
            source = f"{path}/{member.name}"
            if member.isfile() and not _HIDDEN.search(member.name) and (file := archive.extractfile(member)):
                yield _fetch(source, member.size, file.read)
            elif not member.isdir():
                skipped(_printable(source))


def describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]


def _walk(folder: str, originals: dict[str, str], above: frozenset[str], skipped: Skipped) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in above:  # A link back to a folder that is being read.
        return
    with os.scandir(folder) as scan:
        # A dangling link counts as a file, so that it is reported. Pipes and devices are neither kind.
        entries = {entry.name: (entry.is_dir(), entry.is_file() or not Path(entry).exists()) for entry in scan}
    prefix = folder.rstrip(os.sep) + os.sep
    if entries.pop(ORIGINALS, None) == (False, True):
        originals = originals | _originals(_read_file(prefix + ORIGINALS), prefix)
    for name in sorted(entries, key=_natural):
        path = prefix + name
        is_folder, is_file = entries[name]
        if _HIDDEN.search(name) or not (is_folder or is_file):
            skipped(_printable(path))
        elif is_folder:
            yield from _walk(path, originals, above | {real}, skipped)
        else:
            yield _read_file(path, originals.get(path.replace(os.sep, "/"), "") if originals else "")


def _read_file(path: str, original: str = "") -> File:
    """In four system calls, where a file object makes eight, since a folder's files are read on one core."""
    try:
        descriptor = os.open(path, _READ_BYTES)
        try:
            size = os.fstat(descriptor).st_size
            return _fetch(path, size, partial(os.read, descriptor, size), original)
        finally:
            os.close(descriptor)
    except OSError as error:
        return File(_printable(path), error=describe(error))


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        return file.read(member.file_size + 1)  # Unbounded, zipfile would inflate past the size that was declared.


def _fetch(source: str, size: int, read: Callable[[], bytes], original: str = "") -> File:
    source = _printable(source)
    if size > MAX_FILE_BYTES or (size > MAX_CLUTTER_BYTES and not source.lower().endswith(_WANTED)):
        return File(source, error=TOO_MANY_BYTES)
    try:
        return File(source, read(), "", original)
    except READ_ERRORS as error:
        return File(source, error=describe(error))


def _originals(file: File, prefix: str) -> dict[str, str]:
    """The links in an originals.json. Another program's file of that name holds none."""
    try:
        links = json.loads(file.data).items()
        return {prefix.replace(os.sep, "/") + name: digest for name, digest in links if _DIGEST.fullmatch(digest)}
    except (ValueError, AttributeError, TypeError, RecursionError):
        return {}


def _natural(name: str) -> tuple[str, str]:
    """A sort key that puts 2.png before 10.png, and orders a zip's paths as a walk of the folder would."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name).replace("/", "\0"), name


def _printable(name: str) -> str:
    """File names need not be valid Unicode, but JSON and databases must be."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()
