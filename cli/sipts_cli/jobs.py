"""`sipts jobs`: stored searches."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sipts_cli import options
from sipts_cli.destination import Destination
from sipts_cli.output import facts, print_json, say, table, when
from sipts_cli.reports import show_result
from sipts_cli.search import checked_destination, conclude

if TYPE_CHECKING:
    from sipts_store import Store
    from sipts_store.jobs import Job

app = typer.Typer(help="List, inspect, cancel and resume searches.")

Id = Annotated[int, typer.Argument(metavar="JOB", help="The job's number.")]


@app.command("list")
def list_jobs(limit: options.Limit = 50, as_json: options.AsJson = False) -> None:
    """List jobs, newest first."""
    with options.connect() as store:
        jobs = store.jobs.page(limit)
    if as_json:
        print_json([asdict(job) for job in jobs])
    elif jobs:
        rows = (
            [job.id, job.status, when(job.created), job.settings.method, ", ".join(job.attacks), _outcome(job)]
            for job in jobs
        )
        table(["Job", "State", "Submitted", "Method", "Attacks", "Outcome"], rows)
    else:
        say("No jobs yet. Try `sipts demo`.")


@app.command()
def show(id: Id, as_json: options.AsJson = False) -> None:
    """Show a job's settings, its fitness by generation and its result."""
    with options.connect() as store:
        job, curve = store.jobs.get(id), store.work.curve(id)
        result = store.work.result(id) if job.state == "done" else None
        names = {dataset: store.datasets.get(dataset).name for dataset in (job.clean_id, *job.attacks.values())}
    if as_json:
        print_json({**asdict(job), "generations": [asdict(p) for p in curve], "result": result and result.as_json()})
        return
    facts(
        {
            "State": job.status,
            "Outcome": _outcome(job),
            "Submitted": when(job.created),
            "Finished": when(job.finished),
            "Clean": names[job.clean_id],
            "Attacks": ", ".join(f"{attack}={names[dataset]}" for attack, dataset in job.attacks.items()),
            "Settings": ", ".join(f"{k}={v}" for k, v in job.settings.model_dump(exclude_defaults=True).items()),
        }
    )
    if curve:
        cells = {(point.generation, point.attack): f"{point.best:.3g} ({point.mean:.3g})" for point in curve}
        populations = list(dict.fromkeys([*job.attacks, *(point.attack for point in curve)]))
        rows = ([n, *(cells.get((n, name)) for name in populations)] for n in range(curve[-1].generation + 1))
        table(["Generation", *populations], rows, "Best (and mean) fitness")
    if result:
        say()
        show_result(id, result)


@app.command()
def cancel(id: Id) -> None:
    """Stop a job. It keeps its generations, and can be resumed."""
    with options.connect() as store:
        store.jobs.cancel(id)
    say(f"Cancelled job {id}.")


def _ending_as_search(queue: Callable[..., int]) -> Callable[..., None]:
    """Make a command of a function that queues a job: it runs, reports and delivers that job as `search` does."""

    def command(
        id: Id,
        out: options.Out = None,
        publish: options.Publish = None,
        detach: options.Detach = False,
        threads: options.Threads = None,
        as_json: options.AsJson = False,
        **chosen: Any,
    ) -> None:
        destination = checked_destination(Destination(out, publish), detach)
        with options.connect() as store:
            conclude(store, [queue(store, store.jobs.get(id), detach, **chosen)], destination, detach, threads, as_json)

    *named, _ = inspect.signature(command).parameters.values()  # Typer would take `chosen` for an argument.
    command.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    command.__doc__ = queue.__doc__
    return command


@app.command("retry", help="The same as resume.")
@app.command("resume")
@_ending_as_search
def resume(store: "Store", job: "Job", detach: bool) -> int:
    """Go on with an interrupted, cancelled or failed job from its last generation."""
    if detach or job.state != "done":
        store.jobs.requeue(job.id, reserved=not detach)
    return job.id


@app.command("clone")
@options.with_settings
@_ending_as_search
def clone(store: "Store", job: "Job", detach: bool, **chosen: Any) -> int:
    """Run a new job on the same datasets. Settings that you leave out are the old job's."""
    from sipts_orchestrator import submit

    return submit.clone(store, job.id, options.settings_of(chosen, job.settings).model_dump(), reserved=not detach)


@app.command()
def delete(id: Id) -> None:
    """Delete a job and all that it found. Published models and datasets stay."""
    with options.connect() as store:
        store.jobs.delete(id)
    say(f"Deleted job {id}.")


def _outcome(job: "Job") -> str | None:
    if job.state == "done":
        return f"test F1 {job.mean_f1:.3f}" if job.better_than_chance else "no better than chance"
    return job.error or job.note or (job.stage and f"{job.stage} {job.done}/{job.total}")
