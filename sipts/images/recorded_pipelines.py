"""The pipeline that attacked images were made through, which `sipts attack` records beside them."""

import os
from collections.abc import Iterable
from pathlib import Path
from zipfile import Path as ZipPath
from zipfile import ZipFile, is_zipfile

from pydantic import ValidationError

from sipts.errors import SiptsError
from sipts.frozen import first_problem
from sipts.images.files import READ_ERRORS, reason_of
from sipts.images.provenance_files import ORIGINALS, PIPELINE
from sipts.images.read import Source, is_image_file
from sipts.pipeline import Pipeline

MAX_PIPELINE_BYTES = 1 << 16


def shared_pipeline(attacks: Iterable[Source]) -> Pipeline | None:
    """The one that these sources record, if any does."""
    listed = (source if isinstance(source, list | tuple) else [source] for source in attacks)
    paths = (path for paths in listed for path in paths if isinstance(path, str | os.PathLike))
    found = {pipeline: path for path in paths if not is_image_file(path) and (pipeline := recorded_pipeline(path))}
    if len(found) > 1:
        first, second, *_ = found.values()
        raise SiptsError(
            f"{first} and {second} were made through different pipelines; give yours with --resize or --crop."
        )
    return next(iter(found), None)


def recorded_pipeline(path: str | os.PathLike[str]) -> Pipeline | None:
    """The pipeline that the attacks in this zip, or in the folder that it was unpacked to, were made through."""
    try:
        if Path(path).is_file() and is_zipfile(path):  # Opening a pipe would take its images.
            with ZipFile(path) as archive:
                return _pipeline_in(ZipPath(archive))
        return _pipeline_in(Path(path))
    except ValidationError as error:
        raise SiptsError(f"{path}: {PIPELINE} is not a pipeline: {first_problem(error)}") from error
    except READ_ERRORS as error:
        raise SiptsError(f"{path}: {reason_of(error)}") from error


def _pipeline_in(folder: Path | ZipPath) -> Pipeline | None:
    # Without the other file, one of this name is another program's.
    if not all((folder / name).is_file() for name in (PIPELINE, ORIGINALS)):
        return None
    with (folder / PIPELINE).open("rb") as file:
        return Pipeline.model_validate_json(file.read(MAX_PIPELINE_BYTES))
