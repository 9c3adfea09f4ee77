"""The files that lie beside attacked images and say where they came from.

originals.json maps each image's relative path to a link: its original's digest, and then, if it shares a universal
perturbation or a patch with other images, a plus sign and that pattern's digest.
"""

import json
import re
from collections.abc import Callable

from pydantic import ValidationError

from sipts.errors import SiptsError
from sipts.images.batch import DIGEST_BYTES
from sipts.pipeline import Pipeline

ORIGINALS = "originals.json"
PIPELINE = "pipeline.json"

_DIGEST = f"[0-9a-f]{{{2 * DIGEST_BYTES}}}"
_LINK = re.compile(rf"{_DIGEST}(\+{_DIGEST})?")


def make_link(original: str, pattern: str | None) -> str:
    return f"{original}+{pattern}" if pattern else original


def original_and_pattern(link: str) -> tuple[str, str]:
    """Either is empty if the link does not give it."""
    original, _, pattern = link.partition("+")
    return original, pattern


def is_pipeline(data: bytes) -> bool:
    try:
        Pipeline.model_validate_json(data)
    except ValidationError:
        return False
    return True


def parse_originals(data: bytes, folder: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """The links by path, for a file in `folder`, which is empty or ends in a slash."""
    try:
        links = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _malformed("is not valid JSON") from error
    if not isinstance(links, dict):
        raise _malformed("does not map paths to digests")
    for name, link in links.items():
        if not (isinstance(link, str) and _LINK.fullmatch(link)):
            raise _malformed(f"gives {name!a:.100} something other than {2 * DIGEST_BYTES} hexadecimal digits")
    if links and not any(exists(folder + name) for name in links):
        raise _malformed("names none of the files beside it")
    return {folder + name: link for name, link in links.items()}


def _malformed(fault: str) -> SiptsError:
    return SiptsError(f"{fault}, so attacked images cannot be kept with their originals; mend it or remove it")
