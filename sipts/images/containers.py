"""The kinds of file that hold many images. To add one, write its reader and give it a row here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from sipts.errors import SiptsError
from sipts.images.archives import tar_files, zip_files
from sipts.images.arrays import Array
from sipts.images.files import File
from sipts.images.numpy_files import npy_array, npz_array


@dataclass(frozen=True)
class Container:
    suffixes: tuple[str, ...]
    files: Callable[[Path], Iterator[File]] | None = None
    """Reads one that holds image files."""
    array: Callable[[Path], Iterator[Array]] | None = None
    """Reads one that holds an array, which stays open until the iterator ends."""


def _refuse_pickle(path: Path) -> NoReturn:
    raise SiptsError("pickles are never loaded, since they can run code; save the images with numpy.save")


CONTAINERS = (
    Container((".zip",), files=zip_files),
    Container((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"), files=tar_files),
    Container((".npy",), array=npy_array),
    Container((".npz",), array=npz_array),
    Container((".pkl", ".pickle", ".joblib", ".pt", ".pth"), array=_refuse_pickle),
)
CONTAINER_SUFFIXES = tuple(suffix for container in CONTAINERS for suffix in container.suffixes)


def container_of(name: str) -> Container | None:
    return next((container for container in CONTAINERS if name.lower().endswith(container.suffixes)), None)
