"""Making a dataset of uploaded files."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from sipts.errors import SiptsError
from sipts.images.read import TAR_SUFFIXES
from sipts_orchestrator.datasets import import_dataset
from sipts_store import Store
from sipts_store.datasets import StoredDataset

BUNDLES = (".zip", ".npy", ".npz", *TAR_SUFFIXES)


def import_uploads(
    store: Store, files: Iterable[tuple[str, bytes]], name: str, progress: Callable[[int], None] | None = None
) -> tuple[StoredDataset, bool]:
    """Loose files are read as a folder is, so clutter among them is skipped. Errors name files as the user does."""
    with tempfile.TemporaryDirectory(prefix="sipts-upload-") as scratch:
        sources: dict[Path, None] = {}
        for number, (given, data) in enumerate(files):
            file = file_name(given)
            is_bundle = file.lower().endswith(BUNDLES)
            folder = Path(scratch, "bundles" if is_bundle else "loose")
            path = folder / (f"{number}-{file}" if (folder / file).exists() else file)
            folder.mkdir(exist_ok=True)
            path.write_bytes(data)
            sources[path if is_bundle else folder] = None
        try:
            return import_dataset(store, list(sources), name, progress)
        except SiptsError as error:
            message = str(error)
            for folder in (Path(scratch, "bundles"), Path(scratch, "loose")):
                message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), "The upload")
            raise SiptsError(message) from error


def file_name(source: str) -> str:
    """The last part of a path from any system, short enough for any file system."""
    last = source.replace("\\", "/").rpartition("/")[2].replace("\0", "")
    return last.encode(errors="replace")[-200:].decode(errors="ignore") if last.strip(".") else "unnamed"
