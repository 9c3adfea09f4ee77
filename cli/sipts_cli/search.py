"""`sipts search`: from images to a SIPTS."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sipts.errors import SiptsError
from sipts_cli import options
from sipts_cli.destination import Destination
from sipts_cli.output import percent, print_json, say, table, tell
from sipts_cli.progress import announce_compiling, progress_bar, working
from sipts_cli.reports import show_result, tell_suspects

if TYPE_CHECKING:
    from sipts.engine.records import SearchResult
    from sipts_store import Store


@options.with_settings
def search(
    clean: options.Clean,
    attack: options.Attacks,
    out: options.Out = None,
    publish: options.Publish = None,
    note: options.Note = None,
    repeats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run N jobs with consecutive seeds, and keep the best.")
    ] = 1,
    prepared: options.Prepared = False,
    detach: options.Detach = False,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
    **chosen: Any,
) -> None:
    """Search for a SIPTS that tells each attack's images from the clean ones."""
    from sipts.images.recorded_pipelines import shared_pipeline
    from sipts_orchestrator.submit import submit_images

    attacks = options.parse_attacks(attack)
    recorded = None if chosen["resize"] or chosen["crop"] else shared_pipeline(attacks.values())
    settings = options.settings_of(chosen, pipeline=recorded)
    destination = checked_destination(Destination(out, publish, [*clean, *attacks.values()], note), detach)
    announce_compiling()
    with options.connect() as store:
        with progress_bar() as bar:
            jobs = submit_images(store, clean, attacks, settings, repeats, not detach, bar.reading, prepared)
        conclude(store, jobs, destination, detach, threads, as_json)


def checked_destination(destination: Destination, detach: bool) -> Destination:
    if detach and destination:
        raise SiptsError("--detach cannot go with --out or --publish; later, give them to `sipts jobs resume`")
    return destination


def conclude(
    store: "Store", jobs: Sequence[int], destination: Destination, detach: bool, threads: int | None, as_json: bool
) -> None:
    """Leave queued jobs to an orchestrator, or run them here, report on the best and deliver it."""
    several = {"jobs": list(jobs)} if len(jobs) > 1 else {}
    if detach:
        if as_json:
            print_json({"job": jobs[0], **several})
        else:
            say(f"Queued job {', '.join(map(str, jobs))}. `sipts orchestrator` runs queued jobs.")
        return
    results = run_here(store, jobs, threads)
    job = max(results, key=lambda job: _validation_f1(results[job]))
    try:
        destination.deliver(results[job].model)
    finally:  # Whatever became of the SIPTS, the user learns what the search found.
        if as_json:
            tell_suspects(results[job].suspects)
            print_json({"job": job, **results[job].as_json(), **several})
        else:
            _show_repeats(results)
            show_result(job, results[job])
    if not destination and not as_json and not results[job].model.why_useless:
        tell(f"To use it: sipts models publish NAME --job {job}")


def run_here(store: "Store", jobs: Sequence[int], threads: int | None) -> dict[int, "SearchResult"]:
    from sipts_orchestrator.running import run_to_end

    results = {}
    with working(store, threads) as (runners, watcher):
        for job in jobs:
            try:
                results[job] = run_to_end(store, runners, job, watcher)
            except KeyboardInterrupt:
                tell(f"Interrupted. `sipts jobs resume {job}` goes on from the last generation.")
                raise
    return results


def _validation_f1(result: "SearchResult") -> float:
    """The test part must not choose among repeats."""
    assert result.model.validation
    return fmean(figures.f1 for figures in result.model.validation.attacks.values())


def _show_repeats(results: Mapping[int, "SearchResult"]) -> None:
    if len(results) > 1:
        rows = (
            [
                job,
                r.model.lineage.settings.seed,
                f"{_validation_f1(r):.3f}",
                percent(r.report.mean_recall),
                percent(r.report.fpr),
            ]
            for job, r in results.items()
        )
        table(["Job", "Seed", "Validation F1", "Test recall", "Test false positives"], rows)
        say()
