"""originals.json, which lies beside attacked images and maps each one's relative path to its original's digest."""

import json
import re
from collections.abc import Callable

from sipts.errors import SiptsError
from sipts.images.batch import DIGEST_BYTES

ORIGINALS = "originals.json"

_DIGEST = re.compile(f"[0-9a-f]{{{2 * DIGEST_BYTES}}}")


def parse_originals(data: bytes, folder: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """The digests by path, for a file in `folder`, which is empty or ends in a slash."""
    try:
        links = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _malformed("is not valid JSON") from error
    if not isinstance(links, dict):
        raise _malformed("does not map paths to digests")
    for name, digest in links.items():
        if not (isinstance(digest, str) and _DIGEST.fullmatch(digest)):
            raise _malformed(f"gives {name!a:.100} something other than {2 * DIGEST_BYTES} hexadecimal digits")
    if links and not any(exists(folder + name) for name in links):
        raise _malformed("names none of the files beside it")
    return {folder + name: digest for name, digest in links.items()}


def _malformed(fault: str) -> SiptsError:
    return SiptsError(f"{fault}, so attacked images cannot be kept with their originals; mend it or remove it")
