"""The one loader: any source of images becomes a stream of batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, starmap
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import files
from sipts.images.archives import DAMAGE
from sipts.images.arrays import array_batches, as_array
from sipts.images.batch import Batch, Unreadable
from sipts.images.batching import Item, Single, batched
from sipts.images.containers import UNTRUSTED, container_of, split_key
from sipts.images.decoding import decode, decode_image
from sipts.images.files import File
from sipts.images.image_formats import IMAGE_SUFFIXES
from sipts.images.loader_items import each, without_labels
from sipts.images.non_image_files import why_unjudged
from sipts.images.parallel import decode_all, prepare_all
from sipts.pipeline import Pipeline

__all__ = ["ImageFile", "Skipped", "Source", "decode", "read", "read_each"]

Source = Any
"""A path, an image file's bytes, an array, a tensor, a PIL image, a Batch, or a dataset or iterable of any of these."""

ImageFile = str | os.PathLike | files.InMemory | Image.Image
"""One image that is not an array."""

Skipped = Callable[[str], None]


def read(
    source: Source,
    skipped: Skipped | None = None,
    channels: int | None = None,
    *,
    pipeline: Pipeline | None = None,
    trusted: bool = False,
) -> Iterator[Batch | Unreadable]:
    """Stream the images of `source` in order, with neighbours of one shape in batches of a few megabytes.

    A broken image, or an unread file that may hold images, yields an Unreadable; a source that is wrong as a whole
    raises SiptsError. `skipped` is told the name of every other file that is not an image. `channels` only settles
    whether a 3×H×W array is one image or three. `trusted` says that a local user named the paths, on the command
    line or in Python; without it no PyTorch file is opened.

    Every image, a Batch's included, goes through `pipeline`. One with no resize or crop only rotates and flattens.
    """
    return batched(_Reader(pipeline, skipped or _ignore, channels, trusted).whole(source))


def read_each(images: Iterable[ImageFile], pipeline: Pipeline | None = None) -> Iterator[Batch | Unreadable]:
    """As `read`, with exactly one image or Unreadable for each input. No path is opened as a folder or an archive."""
    return batched(_Reader(pipeline).one_each(images))


def is_image_file(source: Source) -> bool:
    named = isinstance(source, str | Path) and str(source).lower().endswith(IMAGE_SUFFIXES)
    return named and os.path.isfile(source)  # noqa: PTH113  # Path's own test raises for a path that cannot be reached.


def _is_one_file(source: Source) -> bool:
    return isinstance(source, files.InMemory) or is_image_file(source)


def _ignore(name: str) -> None:
    pass


@dataclass(frozen=True)
class _Reader:
    pipeline: Pipeline | None
    skipped: Skipped = _ignore
    channels: int | None = None
    trusted: bool = False

    def whole(self, source: Source) -> Iterator[Item]:
        yield from self.items(without_labels(source), "")

    def one_each(self, images: Iterable[Source]) -> Iterator[Item]:
        named = ((image, f"[{position}]") for position, image in enumerate(images))
        for are_open, run in groupby(named, lambda pair: isinstance(pair[0], Image.Image)):
            if are_open:
                yield from starmap(self.pil, run)
            else:
                yield from self.decoded(starmap(files.one_file, run))

    def items(self, source: Source, name: str) -> Iterator[Item]:
        if isinstance(source, Unreadable):
            yield source
        elif isinstance(source, Batch):
            yield from prepare_all(source, self.pipeline)
        elif isinstance(source, str | os.PathLike):
            yield from self.path(source)
        elif isinstance(source, files.InMemory):
            yield from self.decoded([files.one_file(source, name or "[0]")])
        elif isinstance(source, Image.Image):
            yield self.pil(source, name or "[0]")
        elif hasattr(source, "__array__"):
            yield from self.array(source, name)
        elif (parts := each(source)) is not None:
            yield from self.many(parts, name)
        else:
            kind = type(source).__name__
            raise SiptsError(f"cannot read images from {kind} values; give paths, bytes, arrays or PIL images")

    def many(self, sources: Iterable[Source], name: str) -> Iterator[Item]:
        empty, may_refill = True, not isinstance(sources, Sequence)
        named = ((without_labels(source), f"{name}[{position}]") for position, source in enumerate(sources))
        for are_files, run in groupby(named, lambda pair: _is_one_file(pair[0])):
            empty = False
            if are_files:  # A shell's *.png is decoded on all cores, as a folder is.
                yield from self.decoded(starmap(files.one_file, run))
            else:
                for source, place in run:
                    items = self.items(source, place)
                    yield from map(_copied, items) if may_refill and hasattr(source, "__array__") else items
        if empty:
            raise SiptsError("no images were given")

    def path(self, source: str | os.PathLike[str]) -> Iterator[Item]:
        if source == "":  # Path would take it for the working directory.
            raise SiptsError("the path of the images is empty")
        path = Path(source)
        empty = True
        try:
            for item in self.opened(path):
                empty = False
                yield item
        except DAMAGE as error:
            raise SiptsError(f"{path}: not a valid archive, or damaged or cut short") from error
        except (SiptsError, *files.READ_ERRORS) as error:
            raise SiptsError(f"{getattr(error, 'filename', None) or path}: {files.reason_of(error)}") from error
        if empty:
            raise SiptsError(f"{path}: holds no image files")

    def opened(self, path: Path) -> Iterator[Item]:
        file, key = split_key(path)
        container = container_of(file.name)
        if path.is_dir():
            yield from self.decoded(files.folder_files(path))
        elif container is None:
            path.stat()  # A missing path is an error, and not a broken image.
            yield from self.decoded([files.one_file(path, "")])
        elif container.needs_trust and not self.trusted:
            raise SiptsError(UNTRUSTED)
        else:
            arguments = (file, key) if container.keyed else (file,)
            if container.files:
                yield from self.decoded(container.files(*arguments))
            elif container.array:
                for array in container.array(*arguments):
                    for batch in array_batches(array, files.printable(str(path)), self.channels, self.pipeline):
                        yield from self.items(batch, "")

    def decoded(self, stream: Iterable[File]) -> Iterator[Item]:
        for file, image in decode_all(stream, self.pipeline):
            if not isinstance(image, str):
                yield Single(image.pixels, file.source, image.encoding, False, file.original)
            elif cause := why_unjudged(file, image):
                yield Unreadable(file.source, cause)
            else:
                self.skipped(file.source)

    def array(self, source: Source, name: str) -> Iterator[Item]:
        try:
            array = source if isinstance(source, np.memmap) else as_array(source)
            for batch in array_batches(array, name, self.channels, self.pipeline):
                # In a list of single images, each is named by its place in the list.
                alone = name and isinstance(batch, Batch) and batch.pixels.size == array.size and len(batch) == 1
                for item in self.items(batch, name):
                    if not alone:
                        yield item
                    elif isinstance(item, Batch):
                        yield Single(item.pixels[0], name, rounded=item.rounded)
                    elif isinstance(item, Unreadable):
                        yield Unreadable(name, item.error)
        except SiptsError as error:
            raise SiptsError(f"the array{name and ' at '}{name} {error}") from error

    def pil(self, image: Image.Image, name: str) -> Item:
        try:
            pixels, encoding = decode_image(image, self.pipeline)
        except SiptsError as error:
            return Unreadable(name, str(error))
        return Single(pixels, name, encoding)


def _copied(item: Item) -> Item:
    """Images wait to be batched, and meanwhile a generator may put its next ones in the same buffer."""
    if isinstance(item, Single):
        return item._replace(pixels=item.pixels.copy())
    return replace(item, pixels=item.pixels.copy()) if isinstance(item, Batch) else item
