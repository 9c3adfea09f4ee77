"""Look over the clean images, then serve them in batches small enough to attack."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.attacks import labels as find_labels
from sipts.attacks.classifier import Numbers
from sipts.errors import SiptsError
from sipts.images.batch import DIGEST_BYTES, Batch, Pixels, Unreadable, digests, with_channels
from sipts.images.preparing import prepare
from sipts.images.read import Source, read
from sipts.pipeline import Pipeline, Size

# A kill loses one batch at most, and gradients take many times the memory of the images.
BATCH_IMAGES = 32
BATCH_PREPARED_VALUES = 1 << 20
BATCH_ORIGINAL_VALUES = 1 << 25
"""About one photo of 12 megapixels."""


@dataclass(frozen=True)
class CleanImages:
    """What one pass over the clean images found, and the means to read them again."""

    read_again: Callable[[], Iterable[Pixels]]
    pipeline: Pipeline
    count: int
    fingerprint: str
    digests: NDArray[np.bytes_]
    labels: Numbers | None
    """The classes that the caller or the source gave."""
    folder_numbers: Numbers | None
    original_sizes: set[Size]
    specimens: list[Pixels]
    """A batch of one prepared image for each size that the classifier will see."""

    def true_classes(self, class_count: int) -> Numbers | None:
        if self.labels is not None:
            if (highest := self.labels.max()) >= class_count:
                raise SiptsError(f"the labels go up to {highest}, but the classifier has {class_count} classes")
            return self.labels
        # Folders may number something else, such as years.
        return None if self.folder_numbers is None or self.folder_numbers.max() >= class_count else self.folder_numbers

    def originals(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[int, Pixels]]:
        """Each chosen H×W×C image, with its position among all the clean ones."""
        start = 0
        for pixels in self.read_again():
            for row in np.flatnonzero(chosen[start : start + len(pixels)]).tolist():
                yield start + row, with_channels(pixels[row, None], self.specimens[0].shape[-1])[0]
            start += len(pixels)
            if not chosen[start:].any():
                return

    def batches(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[Numbers, list[Pixels]]]:
        """The chosen images and their positions, in batches that the pipeline brings to one size."""
        batch: dict[int, Pixels] = {}
        for position, image in self.originals(chosen):
            if batch and not self._fits(list(batch.values()), image):
                yield np.array(list(batch)), list(batch.values())
                batch = {}
            batch[position] = image
        if batch:
            yield np.array(list(batch)), list(batch.values())

    def _fits(self, batch: list[Pixels], image: Pixels) -> bool:
        size = self.pipeline.prepared(*image.shape[:2])
        return (
            size == self.pipeline.prepared(*batch[0].shape[:2])
            and len(batch) < min(BATCH_IMAGES, BATCH_PREPARED_VALUES // (prod(size) * image.shape[2]))
            and sum(each.size for each in batch) + image.size <= BATCH_ORIGINAL_VALUES
        )


def look_over(source: Source, pipeline: Pipeline | None = None, labels: Any = None) -> CleanImages:
    """Read every image once, so that bad input is refused before any slow work."""
    pipeline = pipeline or Pipeline()
    paths = paths_among(source)
    all_paths = len(paths) == len(source if isinstance(source, list | tuple) else [source])
    own_labels: list[int] = []
    # An iterator ends, and a DataLoader shuffles, so only these are sure to give the same images twice.
    spool = None if all_paths or isinstance(source, Sequence) or hasattr(source, "__array__") else _Spool()

    def batches(found: list[int]) -> Iterator[Batch]:
        return _read_originals(source if all_paths else find_labels.taken_out(source, found), pipeline)

    every_digest = bytearray()
    names: list[str] = []
    by_size: dict[Size, Pixels] = {}
    sizes: set[Size] = set()
    channels = 1
    for batch in batches(own_labels):
        every_digest += b"".join(digests(batch.pixels))
        names += batch.sources
        # Sets of photographs hold the odd grey file, which the classifier still wants as RGB.
        channels = max(channels, batch.pixels.shape[-1])
        if (size := batch.pixels.shape[1:3]) not in sizes:
            sizes.add(size)
            by_size[pipeline.prepared(*size)] = _first_prepared(batch, pipeline)
        if spool:
            spool.add(batch.pixels)

    if labels is None:
        own_labels = [label for path in paths for label in find_labels.in_file(path)] if all_paths else own_labels
        # Data sets mark an image that has no label with -1.
        labels = own_labels if len(own_labels) == len(names) and min(own_labels) >= 0 else None
    given = None if labels is None else find_labels.checked(labels, len(names))
    folder_numbers = find_labels.in_folder_names(names)
    hasher = hashlib.sha256(every_digest)
    for classes in (given, folder_numbers):
        hasher.update(b"" if classes is None else classes.tobytes())
    return CleanImages(
        read_again=spool.read if spool else lambda: (batch.pixels for batch in batches([])),
        pipeline=pipeline,
        count=len(names),
        fingerprint=hasher.hexdigest(),
        digests=np.frombuffer(every_digest, f"S{DIGEST_BYTES}"),
        labels=given,
        folder_numbers=folder_numbers,
        original_sizes=sizes,
        specimens=[with_channels(pixels, channels) for pixels in by_size.values()],
    )


def paths_among(source: Source) -> list[Path]:
    """The source if it is a path, or those of a list's items that are."""
    items = source if isinstance(source, list | tuple) else [source]
    return [Path(item) for item in items if isinstance(item, str | os.PathLike)]


def check_outside(out: Path, clean: Source) -> None:
    """Refuse an output that would replace clean images, or be read with them next time."""
    if {path.resolve() for path in paths_among(clean)} & {out.resolve(), *out.resolve().parents}:
        raise SiptsError(f"{out}: the output should lie outside the clean images")


def _read_originals(source: Source, pipeline: Pipeline) -> Iterator[Batch]:
    """The one place where originals are read. They keep their size: the resize and the crop come later."""
    for item in read(source, pipeline=pipeline.at_own_size, trusted=True):
        if isinstance(item, Unreadable):
            raise SiptsError(f"{item.source}: {item.error}")
        yield item


def _first_prepared(batch: Batch, pipeline: Pipeline) -> Pixels:
    try:
        return prepare(pipeline, batch.pixels[0])[None]
    except SiptsError as error:
        raise SiptsError(f"{batch.sources[0]}: {error}") from error


class _Spool:
    """Batches of pixels in a temporary file, which goes when this object does."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets: list[int] = []
        weakref.finalize(self, self._file.close)

    def add(self, pixels: Pixels) -> None:
        self._offsets.append(self._file.tell())
        np.save(self._file, pixels)

    def read(self) -> Iterator[Pixels]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield np.load(self._file)
