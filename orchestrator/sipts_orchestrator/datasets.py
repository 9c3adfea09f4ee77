"""Importing images into the store."""

import os
from collections.abc import Callable
from pathlib import Path

from sipts.errors import SiptsError
from sipts.images.containers import split_key
from sipts.images.dataset import LeftOut, make_dataset
from sipts.images.read import Source
from sipts.pipeline import Pipeline
from sipts_store import Store
from sipts_store.datasets import StoredDataset

MAX_NAME = 100


def import_dataset(
    store: Store,
    source: Source,
    name: str | None = None,
    progress: Callable[[int], None] | None = None,
    *,
    left_out: LeftOut | None = None,
    pipeline: Pipeline | None = None,
    prepared: bool = False,
    trusted: bool = False,
) -> tuple[StoredDataset, bool]:
    """The dataset with these images, stored whole or not at all, and whether it is new.

    A list of paths makes one dataset. The other arguments are those of `make_dataset`.
    """
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
        raise SiptsError(f"A dataset's name must be 1 to {MAX_NAME} printable characters, unlike {name!r:.120}.")
    with store.blobs.draft() as draft:
        dataset = make_dataset(
            source, draft, progress, left_out=left_out, pipeline=pipeline, prepared=prepared, trusted=trusted
        )
        return store.datasets.add(name or _default_name(source), dataset, draft)


def _default_name(source: Source) -> str:
    """The first path with its folder, since half of all datasets are called "clean"."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike):
        return "images"
    path, key = split_key(Path(first).absolute())
    return f"{path.parent.name}/{path.stem}{f':{key}' if key else ''}"[-MAX_NAME:]
