"""The one loader: any source of images becomes a stream of batches."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import files
from sipts.images.archives import DAMAGE
from sipts.images.arrays import array_batches, as_array
from sipts.images.batch import BATCH_BYTES, Batch, Pixels, Unreadable
from sipts.images.clutter import why_unjudged
from sipts.images.containers import container_of
from sipts.images.decoding import decode, decode_image
from sipts.images.files import File
from sipts.images.image_formats import IMAGE_SUFFIXES
from sipts.images.parallel import decode_all

__all__ = ["Skipped", "Source", "decode", "read"]

Source = Any
"""A path, a NumPy array, a torch tensor, a PIL image, a Batch, or an iterable of any of these."""

Skipped = Callable[[str], None]


class _Image(NamedTuple):
    """One image that waits to be batched with its neighbours."""

    pixels: Pixels
    source: str
    lossy: bool = False
    rounded: bool = False
    original: str = ""


_Item = Batch | Unreadable | _Image


def read(source: Source, skipped: Skipped | None = None, channels: int | None = None) -> Iterator[Batch | Unreadable]:
    """Stream the images of `source` in order, with neighbours of one shape in batches of a few megabytes.

    A broken image, or an unread file that may hold images, yields an Unreadable; a source that is wrong as a whole
    raises SiptsError. `skipped` is told the name of every other file that is not an image. `channels` only settles
    whether a 3×H×W array is one image or three.
    """
    return _batched(_items(source, "", skipped or (lambda name: None), channels))


def _items(source: Source, name: str, skipped: Skipped, channels: int | None) -> Iterator[_Item]:
    if isinstance(source, Batch | Unreadable):
        yield source
    elif isinstance(source, str | os.PathLike):
        yield from _path_items(source, skipped, channels)
    elif isinstance(source, Image.Image):
        yield _pil_item(source, name or "[0]")
    elif hasattr(source, "__array__"):
        yield from _array_items(source, name, channels)
    elif isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | Mapping):
        yield from _list_items(source, name, skipped, channels)
    else:
        raise SiptsError(f"cannot read images from {type(source).__name__} values; give paths, arrays or PIL images")


def _list_items(sources: Iterable[Source], name: str, skipped: Skipped, channels: int | None) -> Iterator[_Item]:
    empty, may_refill = True, not isinstance(sources, Sequence)
    for are_image_files, run in groupby(enumerate(sources), key=lambda pair: is_image_file(pair[1])):
        empty = False
        if are_image_files:  # A shell's *.png is decoded on all cores, as a folder is.
            yield from _file_items((files.single_file(Path(path)) for _, path in run), skipped)
        else:
            for position, source in run:
                items = _items(source, f"{name}[{position}]", skipped, channels)
                yield from map(_copied, items) if may_refill and hasattr(source, "__array__") else items
    if empty:
        raise SiptsError("no images were given")


def _copied(item: _Item) -> _Item:
    """Images wait to be batched, and meanwhile a generator may put its next ones in the same buffer."""
    if isinstance(item, _Image):
        return item._replace(pixels=item.pixels.copy())
    return replace(item, pixels=item.pixels.copy()) if isinstance(item, Batch) else item


def is_image_file(source: Source) -> bool:
    named = isinstance(source, str | Path) and str(source).lower().endswith(IMAGE_SUFFIXES)
    return named and os.path.isfile(source)  # noqa: PTH113  # Path's own test raises for a path that cannot be reached.


def _path_items(source: str | os.PathLike[str], skipped: Skipped, channels: int | None) -> Iterator[_Item]:
    if source == "":  # Path would take it for the working directory.
        raise SiptsError("the path of the images is empty")
    path = Path(source)
    empty = True
    try:
        for item in _open_path(path, skipped, channels):
            empty = False
            yield item
    except DAMAGE as error:
        raise SiptsError(f"{path}: not a valid archive, or damaged or cut short") from error
    except (SiptsError, *files.READ_ERRORS) as error:
        raise SiptsError(f"{getattr(error, 'filename', None) or path}: {files.describe(error)}") from error
    if empty:
        raise SiptsError(f"{path}: holds no image files")


def _open_path(path: Path, skipped: Skipped, channels: int | None) -> Iterator[_Item]:
    container = container_of(path.name)
    if path.is_dir():
        yield from _file_items(files.folder_files(path), skipped)
    elif container and container.files:
        yield from _file_items(container.files(path), skipped)
    elif container and container.array:
        for array in container.array(path):
            yield from array_batches(array, files.printable(str(path)), channels)
    else:
        yield from _file_items([files.single_file(path)], skipped)


def _file_items(stream: Iterable[File], skipped: Skipped) -> Iterator[_Item]:
    for file, image in decode_all(stream):
        if not isinstance(image, str):
            yield _Image(image.pixels, file.source, image.lossy, False, file.original)
        elif cause := why_unjudged(file, image):
            yield Unreadable(file.source, cause)
        else:
            skipped(file.source)


def _array_items(source: Source, name: str, channels: int | None) -> Iterator[_Item]:
    try:
        array = source if isinstance(source, np.memmap) else as_array(source)
        for batch in array_batches(array, name, channels):
            # In a list of single images, each is named by its place in the list.
            if name and isinstance(batch, Batch) and batch.pixels.size == array.size and len(batch) == 1:
                yield _Image(batch.pixels[0], name, rounded=batch.rounded)
            else:
                yield batch
    except SiptsError as error:
        raise SiptsError(f"the array{name and ' at '}{name} {error}") from error


def _pil_item(image: Image.Image, name: str) -> _Item:
    try:
        pixels, lossy = decode_image(image)
    except SiptsError as error:
        return Unreadable(name, str(error))
    return _Image(pixels, name, lossy)


def _batched(items: Iterable[_Item]) -> Iterator[Batch | Unreadable]:
    run: list[_Image] = []
    for item in items:
        if run and not (isinstance(item, _Image) and _continues(run, item)):
            yield _stack(run)
            run = []
        if isinstance(item, _Image):
            run.append(item)
        else:
            yield item
    if run:
        yield _stack(run)


def _continues(run: list[_Image], image: _Image) -> bool:
    last = run[-1]
    alike = image.pixels.shape == last.pixels.shape and image.lossy == last.lossy and image.rounded == last.rounded
    return alike and (len(run) + 1) * image.pixels.size <= BATCH_BYTES


def _stack(run: list[_Image]) -> Batch:
    images, sources, lossy, rounded, originals = zip(*run, strict=True)
    pixels = np.array(images) if len(run) > 1 else np.ascontiguousarray(images[0])[None]
    return Batch(pixels, sources, lossy[0], rounded[0], originals if any(originals) else ())
