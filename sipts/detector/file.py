"""The SIPTS file: versioned JSON with a checksum, so that damage or an edit is noticed and never run."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from sipts.detector.file_versions import READERS, VERSION
from sipts.errors import SiptsError
from sipts.frozen import Frozen, first_problem

MAX_BYTES = 256 << 20

M = TypeVar("M", bound=Frozen)


def encode(model: Frozen) -> bytes:
    body = model.model_dump(mode="json")
    return json.dumps({"format": "sipts", "version": VERSION, "checksum": _checksum(body), "sipts": body}).encode()


def decode(kind: type[M], data: bytes, source: str) -> M:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise SiptsError(f"{source}: not a SIPTS file, or cut short (it is not valid JSON)") from error
    if not isinstance(document, dict) or document.get("format") != "sipts":
        raise SiptsError(f"{source}: not a SIPTS file")
    if (version := document.get("version")) not in list(READERS):
        raise SiptsError(
            f"{source}: its format version is {version!r:.20}, and this sipts reads up to {VERSION}; upgrade sipts"
        )
    if document.get("checksum") != _checksum(document.get("sipts")):
        raise SiptsError(f"{source}: edited or damaged (its checksum does not match)")
    try:
        return kind.model_validate(_fields(version, document.get("sipts")))
    except ValidationError as error:
        raise SiptsError(f"{source}: not a valid SIPTS ({first_problem(error)})") from error
    except SiptsError as error:
        raise SiptsError(f"{source}: {error}") from error


def _fields(version: int, body: Any) -> Any:
    try:
        return READERS[version](body)
    except (LookupError, TypeError, ValueError) as error:
        raise SiptsError(f"not a valid SIPTS of version {version} ({error!r:.80})") from error


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        with Path(path).open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > MAX_BYTES:
                raise SiptsError(f"{path}: larger than the {MAX_BYTES >> 20} MB that a SIPTS file may have")
            return stream.read(MAX_BYTES)
    except OSError as error:
        raise SiptsError(f"{path}: {error.strerror}") from error


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves what was there."""
    target = Path(path)
    try:
        with tempfile.TemporaryDirectory(prefix=".sipts-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            with draft.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        raise SiptsError(f"{path}: cannot be written ({error.strerror})") from error


def _checksum(body: Any) -> str:
    """Of the values alone, so that indentation and line endings don't matter."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
