"""Finding a SIPTS by what a user calls it. A file needs no database, so the store is imported only for a name."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sipts.detector.model import Sipts, load

if TYPE_CHECKING:
    from sipts_store import Store


def is_file(model: str) -> bool:
    """A file wins over a published model of the same name. No name has a folder in it."""
    path = Path(model)
    return path.name != model or (path.exists() and not path.is_dir())


def resolve(model: str, store: "Store | None" = None) -> Sipts:
    """A SIPTS file, or a published `name`, `name:3` or `name@alias`."""
    if is_file(model):
        return load(model)
    if store:
        return store.models.load(store.models.find(model))
    from sipts_store import open_store

    with open_store() as opened:
        return resolve(model, opened)


def from_jobs(model: Sipts, jobs: Iterable[int]) -> Sipts:
    """The same SIPTS, with these jobs in its lineage."""
    return model.changed(lineage=model.lineage.model_copy(update={"jobs": tuple(jobs)}))
