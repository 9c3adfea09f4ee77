"""The kinds of file that hold many images. To add one, write its reader and give it a row here."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from sipts.errors import SiptsError
from sipts.images.archives import tar_files, zip_files
from sipts.images.arrays import Array
from sipts.images.files import File
from sipts.images.idx_files import idx_array
from sipts.images.numpy_files import npy_array, npz_array
from sipts.images.parquet_files import parquet_files
from sipts.images.torch_files import safetensors_array, torch_array

UNTRUSTED = (
    "a PyTorch file is a pickle, so it is read only from a path that is given on the command line or in Python; "
    "save the images as .safetensors or .npy"
)


@dataclass(frozen=True)
class Container:
    suffixes: tuple[str, ...]
    files: Callable[..., Iterator[File]] | None = None
    """Reads one that holds image files."""
    array: Callable[..., Iterator[Array]] | None = None
    """Reads one that holds an array, which stays open until the iterator ends."""
    keyed: bool = False
    """Whether FILE:KEY chooses among its entries. Its reader then takes the key, or None, after the path."""
    needs_trust: bool = False


def _refuse_pickle(path: Path) -> NoReturn:
    raise SiptsError("pickles are never loaded, since they can run code; save the images with numpy.save")


CONTAINERS = (
    Container((".zip",), files=zip_files),
    Container((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz"), files=tar_files),
    Container((".parquet",), files=parquet_files, keyed=True),
    Container((".npy",), array=npy_array),
    Container((".npz",), array=npz_array, keyed=True),
    Container((".safetensors",), array=safetensors_array, keyed=True),
    Container((".pt", ".pth"), array=torch_array, keyed=True, needs_trust=True),
    Container(("-idx3-ubyte", "-idx3-ubyte.gz", ".idx3-ubyte", ".idx3-ubyte.gz"), array=idx_array),
    Container((".pkl", ".pickle", ".joblib"), array=_refuse_pickle),
)
CONTAINER_SUFFIXES = tuple(suffix for container in CONTAINERS for suffix in container.suffixes)


def container_of(name: str) -> Container | None:
    return next((container for container in CONTAINERS if name.lower().endswith(container.suffixes)), None)


def split_key(path: Path) -> tuple[Path, str | None]:
    """The file and the key of `file.npz:key`. A path that exists is never split."""
    if not os.path.lexists(path):
        for colon in re.finditer(":", text := str(path)):
            if (container := container_of(text[: colon.start()])) and container.keyed:
                return Path(text[: colon.start()]), text[colon.end() :]
    return path, None
