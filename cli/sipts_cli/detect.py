"""`sipts detect` and `sipts evaluate`: running a SIPTS on images. With a file, neither touches a database."""

import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import sipts
from sipts.errors import SiptsError
from sipts_cli import options
from sipts_cli.output import plain, print_json, tell
from sipts_cli.progress import announce_compiling
from sipts_cli.reports import show_report

if TYPE_CHECKING:
    from sipts.detector.model import Sipts, Verdict


def detect(
    model: options.Model,
    paths: Annotated[list[str], typer.Argument(metavar="PATH…", help="Images, folders, archives or arrays.")],
    prepared: options.Prepared = False,
    as_json: options.AsJson = False,
) -> None:
    """Judge images, a line each. The exit status is 1 if any is flagged, and 2 if any cannot be judged."""
    detector, write = _load(model), sys.stdout.write
    counts: Counter[bool | None] = Counter()
    refused, skipped = False, _Skipped()
    for source in _sources(paths):
        try:
            for verdict in detector.verdicts(source, prepared=prepared, skipped=skipped.add):
                counts[verdict.adversarial] += 1
                write(f"{json.dumps(verdict.as_json()) if as_json else _line(verdict)}\n")
        except SiptsError as error:  # One bad path does not spare the others.
            refused = True
            tell(f"sipts: {error}")
    sys.stdout.flush()
    skipped.tell()
    if counts and (counts[None] or not as_json):
        unjudged = f"; {counts[None]:,} could not be judged" if counts[None] else ""
        tell(f"Flagged {counts[True]:,} of {counts.total():,}{unjudged}.")
    raise typer.Exit(2 if refused or counts[None] else 1 if counts[True] else 0)


def evaluate(
    model: options.Model,
    clean: options.Clean,
    attack: options.Attacks,
    prepared: options.Prepared = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure a SIPTS on images whose truth you know. The attacks may be new to it."""
    from sipts.detector import report

    attacks = options.parse_attacks(attack)
    skipped = _Skipped()
    figures = report.evaluate(_load(model), clean, attacks, prepared=prepared, skipped=skipped.add)
    skipped.tell()
    if figures.fitted_images_left_out:
        tell(f"Left out {figures.fitted_images_left_out:,} images that the SIPTS was fitted on.")
    if as_json:
        print_json(figures)
    else:
        show_report(figures, f"Against {figures.clean_images:,} clean images")


class _Skipped:
    """The files that were not images."""

    def __init__(self) -> None:
        self._count, self._first = 0, ""

    def add(self, name: str) -> None:
        self._count += 1
        self._first = self._first or name

    def tell(self) -> None:
        if self._count == 1:
            tell(f"Skipped 1 file that is not an image: {self._first}")
        elif self._count:
            tell(f"Skipped {self._count:,} files that are not images, such as {self._first}")


def _load(model: str) -> "Sipts":
    announce_compiling()
    return sipts.load(model)


def _sources(paths: Sequence[str]) -> Iterator[list[str]]:
    """Each path alone, except that a run of image files stays together, to be batched."""
    from sipts.images.read import is_image_file

    for are_images, run in itertools.groupby(paths, key=is_image_file):
        group = list(run)
        yield from [group] if are_images else ([path] for path in group)


def _line(verdict: "Verdict") -> str:
    if verdict.adversarial is None:
        return plain(f"{'ERROR':11} {'':>9}  {verdict.source}: {verdict.error}")
    if verdict.adversarial:
        return plain(f"ADVERSARIAL {verdict.score:9.2f}  {verdict.source}  ({' or '.join(verdict.family)})")
    return plain(f"{'clean':11} {verdict.score:9.2f}  {verdict.source}")
