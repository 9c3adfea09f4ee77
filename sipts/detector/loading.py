"""Finding a SIPTS by what a user calls it."""

import os
from importlib.metadata import entry_points
from pathlib import Path

from sipts.detector import file
from sipts.detector.model import Sipts


def is_file(model: str | os.PathLike[str]) -> bool:
    """A file wins over a published model of the same name. No name has a folder in it."""
    path = Path(model)
    return path.name != model or (path.exists() and not path.is_dir())


def load(model: str | os.PathLike[str]) -> Sipts:
    """A SIPTS file, which needs no database, or a published `name`, `name:3` or `name@alias`."""
    if is_file(model):
        return Sipts.from_bytes(file.read(model), str(model))
    # The library knows no SQL, so the store offers itself through an entry point.
    return entry_points(group="sipts.store")["load_published"].load()(model)
