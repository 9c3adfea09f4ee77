"""`sipts detect`: a verdict for each image. With a SIPTS file it touches no database."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sipts
from sipts.errors import SiptsError
from sipts_cli import options, verdict_lines
from sipts_cli.flagged_folder import FlaggedFolder
from sipts_cli.output import tell
from sipts_cli.progress import announce_compiling
from sipts_cli.skipped_files import SkippedFiles

if TYPE_CHECKING:
    from sipts.detector.model import Sipts, Verdict

Judged = tuple["Verdict", str | None]
"""With the path of the image's copy, if one was made."""


def detect(
    model: options.Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH…", help="Images, folders, archives or arrays.")],
    prepared: options.Prepared = False,
    flagged: Annotated[bool, typer.Option("--flagged", help="List only images that are flagged or unjudged.")] = False,
    sort: Annotated[bool, typer.Option("--sort", help="List the most suspect first, once all are judged.")] = False,
    copy_to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Copy flagged images here, each with its heat map.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, and nothing else, on stdout.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Judge images, a line each. The exit status is 1 if any is flagged, and 2 if any cannot be judged."""
    if as_csv and as_json:
        raise SiptsError("Give either --csv or --json.")
    announce_compiling()
    scan = _Scan(sipts.load(model), prepared, FlaggedFolder(copy_to, paths) if copy_to else None)
    listed: Iterable[Judged] = (each for each in scan.of(paths) if not flagged or each[0].adversarial is not False)
    line = verdict_lines.as_csv if as_csv else verdict_lines.as_json if as_json else verdict_lines.for_people
    if as_csv:
        print(verdict_lines.CSV_HEADER)
    for verdict, copy in sorted(listed, key=_suspicion, reverse=True) if sort else listed:
        sys.stdout.write(f"{line(verdict, copy)}\n")
    sys.stdout.flush()
    scan.skipped.tell()
    if (counts := scan.counts) and (counts[None] or not as_json):
        unjudged = f"; {counts[None]:,} could not be judged" if counts[None] else ""
        tell(f"Flagged {counts[True]:,} of {counts.total():,}{unjudged}.")
    raise typer.Exit(2 if scan.refused or counts[None] else 1 if counts[True] else 0)


def _suspicion(judged: Judged) -> float:
    """An image that could not be judged may be anything, and comes first."""
    return math.inf if judged[0].score is None else judged[0].score


class _Scan:
    def __init__(self, model: "Sipts", prepared: bool, folder: FlaggedFolder | None) -> None:
        self._model, self._prepared, self._folder = model, prepared, folder
        self.counts: Counter[bool | None] = Counter()
        self.refused, self.skipped = False, SkippedFiles()

    def of(self, paths: Sequence[str]) -> Iterator[Judged]:
        for source in _sources(paths):
            try:
                for judged in self._copying(source, self._folder) if self._folder else self._listing(source):
                    self.counts[judged[0].adversarial] += 1
                    yield judged
            except SiptsError as error:  # One bad path does not spare the others.
                self.refused = True
                tell(f"sipts: {error}")

    def _listing(self, source: list[str]) -> Iterator[Judged]:
        verdicts = self._model.verdicts(source, prepared=self._prepared, skipped=self.skipped.add)
        return zip(verdicts, itertools.repeat(None))

    def _copying(self, source: list[str], folder: FlaggedFolder) -> Iterator[Judged]:
        """A batch at a time, since its pixels are needed again."""
        from sipts.images.batch import Batch

        for item in self._model.read(source, prepared=self._prepared, skipped=self.skipped.add):
            for row, verdict in enumerate(self._model.detect(item, prepared=True)):
                if verdict.adversarial and isinstance(item, Batch):
                    yield verdict, folder.add(self._model, verdict.source, item.pixels[row])
                else:
                    yield verdict, None


def _sources(paths: Sequence[str]) -> Iterator[list[str]]:
    """Each path alone, except that a run of image files stays together, to be batched."""
    from sipts.images.read import is_image_file

    for are_images, run in itertools.groupby(paths, key=is_image_file):
        group = list(run)
        yield from [group] if are_images else ([path] for path in group)
