"""Making a dataset of uploaded files."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from streamlit.runtime.scriptrunner import get_script_run_ctx

from sipts.errors import SiptsError
from sipts.images.read import TAR_SUFFIXES
from sipts_orchestrator.datasets import MAX_NAME, import_dataset
from sipts_store import Store
from sipts_store.datasets import StoredDataset

BUNDLES = (".zip", ".npy", ".npz", *TAR_SUFFIXES)

Files = Sequence[tuple[str, bytes]]
Progress = Callable[[int], None]


def named(files: Files, name: str) -> list[tuple[str, Files]]:
    """The datasets to make. Only a name joins archives, or clean.zip and fgsm.zip would become one unasked."""
    if not files:
        raise SiptsError("Choose some files first.")
    if name:
        return [(name, files)]
    if not all(given.lower().endswith(BUNDLES) for given, _ in files):
        raise SiptsError("Give these images a name, such as clean or fgsm.")
    return [(_stem(file_name(given))[:MAX_NAME] or "upload", [(given, data)]) for given, data in files]


def import_uploads(
    store: Store, files: Files, name: str, progress: Progress | None = None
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


def forget_uploads() -> None:
    """Streamlit would hold this tab's files in memory until it closes, and has no public way to let them go."""
    if run := get_script_run_ctx():
        run.uploaded_file_mgr.remove_session_files(run.session_id)


def _stem(bundle: str) -> str:
    return bundle[: -max(len(suffix) for suffix in BUNDLES if bundle.lower().endswith(suffix))]


def file_name(source: str) -> str:
    """The last part of a path from any system, short enough for any file system."""
    last = source.replace("\\", "/").rpartition("/")[2].replace("\0", "")
    return last.encode(errors="replace")[-200:].decode(errors="ignore") if last.strip(".") else "unnamed"
