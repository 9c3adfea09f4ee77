"""Attacked images as a zip of PNGs that records where each came from. Nothing here needs PyTorch."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import cv2

from sipts.images.batch import Pixels
from sipts.images.provenance_files import ORIGINALS, PIPELINE, make_link
from sipts.pipeline import Pipeline


@dataclass(frozen=True)
class Example:
    """An image and its name in the zip, such as `3/17.png`."""

    name: str
    image: Pixels | bytes
    """H×W×C pixels, or their PNG."""
    original: str | None = None
    """The digest of the clean image that it was made from."""
    pattern: str | None = None
    """The digest of the universal perturbation or patch that it shares with others."""

    @property
    def png(self) -> bytes:
        if isinstance(self.image, bytes):
            return self.image
        # OpenCV's defaults are ten times as quick as Pillow's best, for 5% more bytes on a noisy photo.
        return cv2.imencode(".png", self.image[..., ::-1])[1].tobytes()


def write_dataset(out: Path, examples: Iterable[Example], pipeline: Pipeline | None = None) -> None:
    """Write the zip whole or not at all. The same examples give the same bytes."""
    originals = {}
    with whole_file(out) as file, ZipFile(file, "w") as archive:
        for example in examples:
            # A bare ZipInfo has a fixed date, where a name would get the time of writing.
            archive.writestr(ZipInfo(example.name), example.png)
            if example.original:
                originals[example.name] = make_link(example.original, example.pattern)
        archive.writestr(ZipInfo(ORIGINALS), json.dumps(originals, indent=0), ZIP_DEFLATED)
        if pipeline:
            archive.writestr(ZipInfo(PIPELINE), pipeline.model_dump_json())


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
