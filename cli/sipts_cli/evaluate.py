"""`sipts evaluate`: measuring SIPTS on images whose truth is known. With SIPTS files it touches no database."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import sipts
from sipts.errors import SiptsError
from sipts_cli import options
from sipts_cli.output import print_json, tell
from sipts_cli.progress import announce_compiling
from sipts_cli.reports import show_report
from sipts_cli.skipped_files import SkippedFiles

if TYPE_CHECKING:
    from sipts.detector.model import Sipts
    from sipts.detector.records import Report


def evaluate(
    model: options.Model,
    clean: options.Clean,
    attack: options.AnyAttacks = None,
    min_recall: Annotated[
        float | None, typer.Option(metavar="X", help="Exit with 1 if any attack's recall is under this share.")
    ] = None,
    max_fpr: Annotated[
        float | None,
        typer.Option(metavar="X", help="Exit with 1 if more than this share of any clean path is flagged."),
    ] = None,
    prepared: options.Prepared = False,
    as_json: options.AsJson = False,
) -> None:
    """Measure a SIPTS on images whose truth you know. The attacks may be new to it."""
    from sipts.detector.gates import outside_limits

    for flag, share in {"--min-recall": min_recall, "--max-fpr": max_fpr}.items():
        if share is not None and not 0 <= share <= 1:
            raise SiptsError(f"{flag} {share:g}: give a share from 0 to 1, such as 0.05 for 5%")
    if min_recall is not None and not attack:
        raise SiptsError("--min-recall needs at least one --attack to measure.")
    [report] = measure([sipts.load(model)], clean, attack, prepared)
    failures = list(outside_limits(report, min_recall, max_fpr))
    if as_json:
        print_json(report.model_dump(mode="json") | {"failed_gates": failures})
    else:
        show_report(report, f"Against {report.clean_images:,} clean images")
    stop_on(failures)


def measure(
    models: Sequence["Sipts"], clean: Sequence[str] | None, attack: Sequence[str] | None, prepared: bool
) -> list["Report"]:
    """Each on the same images: those that none was fitted on."""
    from sipts.detector.gates import leaving_out_the_same_images

    if not clean:
        raise SiptsError("Give --clean images too, since recall means nothing without the false positives.")
    attacks, reports = options.parse_attacks(attack or ()), []
    announce_compiling()
    for model in leaving_out_the_same_images(models):
        skipped = SkippedFiles()
        reports.append(sipts.evaluate(model, clean, attacks, prepared=prepared, skipped=skipped.add))
    skipped.tell()
    if left_out := reports[0].fitted_images_left_out:
        tell(f"Left out {left_out:,} images that {'a' if len(models) > 1 else 'the'} SIPTS was fitted on.")
    return reports


def stop_on(failures: Iterable[str]) -> None:
    """Tell them, and end the command with status 1 if there are any."""
    if told := [f"Failed: {failure}." for failure in failures]:
        for line in told:
            tell(line)
        raise typer.Exit(1)
