"""Save attacked images as a zip of PNGs that records where each came from."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from PIL import Image

from sipts.images.batch import Pixels


@dataclass(frozen=True)
class Example:
    """An H×W×C image, its name in the zip (`3/17.png`), and the digest of the clean image it was made from."""

    name: str
    pixels: Pixels
    original: str | None = None


def write_dataset(out: Path, examples: Iterable[Example]) -> None:
    """Write the zip whole or not at all. The same examples give the same bytes."""
    originals = {}
    with whole_file(out) as file, ZipFile(file, "w") as archive:
        for example in examples:
            # A bare ZipInfo has a fixed date, where a name would get the time of writing.
            archive.writestr(ZipInfo(example.name), _png(example.pixels))
            if example.original is not None:
                originals[example.name] = example.original
        archive.writestr(ZipInfo("originals.json"), json.dumps(originals, indent=0), ZIP_DEFLATED)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes its name only once it is complete."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _png(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(buffer, "PNG", optimize=True)
    return buffer.getvalue()
