"""The true classes of clean images, where their source holds them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sipts.attacks.classifier import Numbers
from sipts.errors import SiptsError
from sipts.images.arrays import as_array
from sipts.images.read import Source

LABEL_KEYS = "label", "labels", "y"
IMAGE_KEYS = "image", "img", "pixel_values", "x"


def in_folder_names(sources: Iterable[str]) -> Numbers | None:
    """The number that names each image's folder, if every folder is so named."""
    folders = [Path(source).parent.name for source in sources]
    numbered = all(folder.isdecimal() and len(folder) < 10 for folder in folders)
    return np.array([int(folder) for folder in folders]) if numbered else None


def in_file(path: Path) -> list[int]:
    """Those that an .npz or a Parquet file holds beside its images."""
    if path.suffix.lower() == ".npz" and path.is_file():
        with np.load(path, allow_pickle=False) as arrays, suppress(ValueError):  # An array of objects is a pickle.
            return _as_labels(_first(arrays, LABEL_KEYS))
    if path.suffix.lower() == ".parquet" and path.is_file():
        from pyarrow import parquet

        columns = [key for key in LABEL_KEYS if key in parquet.read_schema(path).names]
        return _as_labels(_first(parquet.read_table(path, columns=columns).to_pydict(), LABEL_KEYS))
    return []


def taken_out(source: Source, labels: list[int]) -> Source:
    """The images of a source in memory. As they are read, any labels that come with them are added to `labels`.

    Labels come in `(images, labels)` pairs, as from a DataLoader, or in rows, as from a Hugging Face dataset.
    """
    images, found = _split(source)
    if found:
        labels += found
        return images
    if isinstance(source, Mapping | bytes | bytearray | memoryview) or hasattr(source, "__array__"):
        return source
    if isinstance(source, Iterable):
        return _each_taken_out(source, labels)
    if hasattr(source, "__getitem__") and hasattr(source, "__len__"):
        return _each_taken_out((source[n] for n in range(len(source))), labels)
    return source


def checked(labels: Any, count: int) -> Numbers:
    numbers = _as_labels(labels)
    if len(numbers) != count or min(numbers) < 0:
        raise SiptsError(f"labels should be {count:,} whole numbers from 0, one for each clean image")
    return np.array(numbers, np.int64)


def _each_taken_out(items: Iterable[Any], labels: list[int]) -> Iterator[Source]:
    for item in items:
        images, found = _split(item)
        labels += found
        yield images


def _split(item: Any) -> tuple[Source, list[int]]:
    if isinstance(item, Mapping):
        images = _first(item, IMAGE_KEYS)
        return (item, []) if images is None else (images, _as_labels(_first(item, LABEL_KEYS)))
    if isinstance(item, tuple | list) and len(item) == 2:
        images, labels = item[0], _as_labels(item[1])
        if labels and getattr(images, "ndim", None) != 1:  # Two flat rows are two images.
            return images, labels
    return item, []


def _first(entries: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((entries[key] for key in keys if key in entries), None)


def _as_labels(value: Any) -> list[int]:
    """A whole number or a row of them, as a list. Anything else gives none."""
    if hasattr(value, "ndim"):
        value = as_array(value).tolist() if value.ndim < 2 else None
    many = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
    try:
        return [operator.index(each) for each in (value if many else [value])]
    except TypeError:
        return []
