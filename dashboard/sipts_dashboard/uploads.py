"""Making a dataset of uploaded files."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from streamlit.runtime.scriptrunner import get_script_run_ctx

from sipts.errors import SiptsError
from sipts.images.containers import CONTAINER_SUFFIXES
from sipts.images.dataset import LeftOut
from sipts_orchestrator.datasets import MAX_NAME, import_dataset
from sipts_store import Store
from sipts_store.datasets import StoredDataset

SCRATCH = "sipts-upload-"

Files = Sequence[tuple[str, bytes]]
Progress = Callable[[int], None]


def named(files: Files, name: str) -> list[tuple[str, Files]]:
    """The datasets to make. Only a name joins archives, or clean.zip and fgsm.zip would become one unasked."""
    if not files:
        raise SiptsError("Choose some files first.")
    if name:
        return [(name, files)]
    if not all(given.lower().endswith(CONTAINER_SUFFIXES) for given, _ in files):
        raise SiptsError("Give these images a name, such as clean or fgsm.")
    return [(_stem(file_name(given))[:MAX_NAME] or "upload", [(given, data)]) for given, data in files]


def import_uploads(
    store: Store,
    files: Files,
    name: str,
    progress: Progress | None = None,
    left_out: LeftOut | None = None,
    prepared: bool = False,
) -> tuple[StoredDataset, bool]:
    """Loose files are read as a folder is, so clutter among them is skipped. Errors name files as the user does."""
    with tempfile.TemporaryDirectory(prefix=SCRATCH) as scratch:
        sources: dict[Path, None] = {}
        for number, (given, data) in enumerate(files):
            file = file_name(given)
            is_bundle = file.lower().endswith(CONTAINER_SUFFIXES)
            folder = Path(scratch, "bundles" if is_bundle else "loose")
            path = folder / (f"{number}-{file}" if (folder / file).exists() else file)
            folder.mkdir(exist_ok=True)
            path.write_bytes(data)
            sources[path if is_bundle else folder] = None
        try:
            return import_dataset(store, list(sources), name, progress, left_out=left_out, prepared=prepared)
        except SiptsError as error:
            raise SiptsError(as_uploaded(str(error))) from error


def as_uploaded(words: str) -> str:
    """The words without the temporary folder in which uploaded files were read."""
    folder = re.escape(f"{tempfile.gettempdir()}{os.sep}{SCRATCH}") + r"\w+[/\\](?:bundles|loose)"
    return re.sub(folder, "The upload", re.sub(folder + r"[/\\]", "", words))


def forget_uploads() -> None:
    """Streamlit would hold this tab's files in memory until it closes, and has no public way to let them go."""
    if run := get_script_run_ctx():
        run.uploaded_file_mgr.remove_session_files(run.session_id)


def _stem(bundle: str) -> str:
    return bundle[: -max(len(suffix) for suffix in CONTAINER_SUFFIXES if bundle.lower().endswith(suffix))]


def file_name(source: str) -> str:
    """The last part of a path from any system, short enough for any file system."""
    last = source.replace("\\", "/").rpartition("/")[2].replace("\0", "")
    return last.encode(errors="replace")[-200:].decode(errors="ignore") if last.strip(".") else "unnamed"
