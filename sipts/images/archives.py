"""The files in a zip or a tar. Members are read into memory, and never written anywhere."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Self

from sipts.images.files import NOT_A_FILE, READ_ERRORS, File, add_originals, fetch, natural, printable, unseen
from sipts.images.limits import check_expansion
from sipts.images.provenance_files import ORIGINALS, PIPELINE, is_pipeline

DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


def zip_files(path: Path) -> Iterator[File]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        check_expansion(path.stat().st_size, sum(member.file_size for member in members))
        names = {member.filename for member in members}

        def unzipped(member: zipfile.ZipInfo, original: str = "") -> File:
            source = f"{path}/{member.filename}"
            try:
                return fetch(source, member.file_size, partial(_unzip, archive, member), original)
            except READ_ERRORS as error:
                return unseen(source, error)

        originals: dict[str, str] = {}
        side_files = set()
        for member in filter(_is_originals, members):
            side_files.add(member)
            folder = member.filename.removesuffix(ORIGINALS)
            yield from add_originals(originals, unzipped(member), folder, names.__contains__)
            if (name := folder + PIPELINE) in names and is_pipeline(unzipped(archive.getinfo(name)).data):
                side_files.add(archive.getinfo(name))
        for member in sorted(members, key=lambda member: natural(member.filename)):
            if member not in side_files:
                yield unzipped(member, originals.get(member.filename, ""))


def tar_files(path: Path) -> Iterator[File]:
    """In stored order, because a compressed tar can only be read from front to back."""
    packed = path.stat().st_size
    unpacked = 0
    with tarfile.open(path, tarinfo=_WholeHeader) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header it has seen.
            unpacked += tarfile.BLOCKSIZE + member.size
            check_expansion(packed, unpacked)
            source = f"{path}/{member.name}"
            if member.isdir():
                continue
            if not (member.issym() or member.islnk()) and (file := archive.extractfile(member)):
                yield fetch(source, member.size, file.read)
            else:
                yield File(printable(source), error=NOT_A_FILE)
        # A blank header looks like the end, and a compressor checks its sum only after its last byte.
        while padding := archive.fileobj.read(1 << 20):
            unpacked += len(padding)
            check_expansion(packed, unpacked)
            if padding.count(0) < len(padding):
                raise tarfile.ReadError("data after the end")


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from error


def _is_originals(member: zipfile.ZipInfo) -> bool:
    return member.filename.rpartition("/")[2] == ORIGINALS


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo, size: int) -> bytes:
    with archive.open(member) as file:
        return file.read(size + 1)  # Unbounded, zipfile would inflate past the size that was declared.
