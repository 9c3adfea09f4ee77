"""`sipts models`: the registry, and ways to make a new SIPTS from stored work."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sipts
from sipts.errors import SiptsError
from sipts_cli import aliases, options
from sipts_cli.destination import Destination
from sipts_cli.evaluate import measure
from sipts_cli.output import facts, percent, print_json, say, table, tell, when
from sipts_cli.progress import announce_compiling, working
from sipts_cli.reports import present, public_fields, show_model, tell_suspects

if TYPE_CHECKING:
    from sipts.detector.model import Sipts
    from sipts.detector.records import Report

app = typer.Typer(help="Publish, inspect, compare, assemble and recalibrate SIPTS.")


@app.command("list")
def list_models(
    name: Annotated[
        str | None, typer.Argument(help="Only this name's versions, with the history of its aliases.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List published versions."""
    with options.connect() as store:
        versions = store.models.page(name and store.models.find(name).name)
        moves = store.models.alias_history(versions[0].name) if name else []
    if as_json:
        print_json([asdict(version) for version in versions])
    elif versions:
        rows = (
            [
                v,
                ", ".join(v.aliases),
                when(v.created),
                ", ".join(v.attacks),
                percent(v.mean_recall),
                percent(v.fpr),
                v.lineage.note,
            ]
            for v in versions
        )
        table(["Model", "Aliases", "Published", "Attacks", "Recall", "False positives", "Note"], rows)
        if moves:
            history = ([move.alias, move.version, when(move.moved), when(move.undone)] for move in moves)
            table(["Alias", "Version", "Moved", "Rolled back or deleted"], history, "History")
    else:
        say("Nothing is published yet. Try `sipts demo`, or `sipts search --publish NAME`.")


@app.command()
def show(model: options.Model, as_json: options.AsJson = False) -> None:
    """Show a SIPTS: its lineage, members and figures."""
    found = sipts.load(model)
    if as_json:
        print_json(public_fields(found))
        return
    lineage = found.lineage
    facts(
        {
            "Made": f"{lineage.created} by sipts {lineage.code_version}, with the {found.method} method",
            "Note": lineage.note,
            "Jobs": ", ".join(map(str, lineage.jobs)),
            "Datasets": ", ".join(
                f"{name} {d[:12]}" for name, d in [("clean", lineage.clean), *lineage.attacks.items()]
            ),
            "Recalibrated on": lineage.recalibrated_on and f"{found.budget.clean_images:,} clean images",
        }
    )
    show_model(found)


@app.command()
def compare(
    models: Annotated[list[str], typer.Argument(metavar="MODEL…")],
    clean: options.AnyClean = None,
    attack: options.AnyAttacks = None,
    prepared: options.Prepared = False,
    as_json: options.AsJson = False,
) -> None:
    """Put SIPTS side by side: measured on the given images, or else each with the figures of its own test part."""
    found = {model: sipts.load(model) for model in models}
    measured = (
        dict(zip(found, measure(list(found.values()), clean, attack, prepared), strict=True)) if clean or attack else {}
    )
    if as_json:
        print_json({name: public_fields(model) | {"measured": measured.get(name)} for name, model in found.items()})
        return
    columns = [_summary(model, measured.get(name, model.test)) for name, model in found.items()]
    labels = dict.fromkeys(label for column in columns for label in column)
    table(["", *found], ([label, *(column.get(label) for column in columns)] for label in labels))


@app.command()
def export(model: options.Model, out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")]) -> None:
    """Write a published SIPTS to a file, which needs no database."""
    Destination(out).deliver(sipts.load(model))


@app.command()
def publish(
    name: Annotated[str, typer.Argument(help="The name to publish under.")],
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="A SIPTS file, or a published model.")] = None,
    job: Annotated[int | None, typer.Option(metavar="N", help="Publish this job's SIPTS instead.")] = None,
    note: options.Note = None,
    as_json: options.AsJson = False,
) -> None:
    """Publish a file or a job's result as a name's next version."""
    with options.connect() as store:
        if model is not None and job is None:
            found = sipts.load(model)
        elif model is None and job is not None:
            found = store.work.result(store.jobs.get(job).id).model
        else:
            raise SiptsError("Give either a SIPTS file or --job N.")
        published = store.models.publish(name, found if note is None else found.with_note(note))
    aliases.report_version(published, f"Published {published}.", as_json)


for command in aliases.alias, aliases.rollback, aliases.delete_alias:
    app.command()(command)


@app.command()
def assemble(
    job: Annotated[list[int] | None, typer.Option(metavar="N", help="Use this job's attacks and finalists.")] = None,
    sequence: Annotated[list[str] | None, typer.Option(help="A candidate, such as 'median > jpeg'.")] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar="SEQUENCE", help="Keep this in the pool.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(metavar="SEQUENCE", help="Keep this out of it.")] = None,
    set_size: Annotated[int | None, typer.Option(min=1, metavar="N", help="Members in a drawn set.")] = None,
    out: options.Out = None,
    publish: options.Publish = None,
    note: options.Note = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Assemble a SIPTS from stored jobs and sequences, with no new search. Repeat an option to give several."""
    from sipts.assembly.selection import PoolChoices
    from sipts_assembly import stored_jobs

    destination = Destination(out, publish, note=note).required()
    choices = PoolChoices(pin or (), exclude or (), set_size)
    with options.connect() as store, working(store, threads) as (runners, watcher):
        model = stored_jobs.assemble(store, runners, job or (), sequence or (), choices, watcher)
    destination.deliver(model)
    present(model, as_json)


@app.command()
def recalibrate(
    model: options.Model,
    clean: options.Clean,
    fpr: Annotated[float | None, typer.Option(metavar="X", help="The new budget. By default, the old one.")] = None,
    attack: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="Report recall on these too. They replace that attack's test images."),
    ] = None,
    prepared: options.Prepared = False,
    drop_suspects: Annotated[
        bool, typer.Option("--drop-suspects", help="Leave out clean images that look attacked, if they cost recall.")
    ] = False,
    out: options.Out = None,
    publish: options.Publish = None,
    note: options.Note = None,
    as_json: options.AsJson = False,
) -> None:
    """Set a new threshold from clean images that the search never saw. With --publish they are stored too."""
    from sipts.assembly.recalibrate import recalibration

    attacks = options.parse_attacks(attack or ())
    destination, old = Destination(out, publish, [*clean, *attacks.values()], note).required(), sipts.load(model)
    announce_compiling()
    chosen: dict[str, Any] = {"fpr": fpr, "attacks": attacks, "drop_suspects": drop_suspects}
    if publish:
        from sipts_assembly.recalibrating import recalibrate_stored, store_for_recalibration

        with options.connect() as store:
            done = recalibrate_stored(store, old, store_for_recalibration(store, old, clean, prepared), **chosen)
    else:
        done = recalibration(old, clean, prepared=prepared, **chosen)
    if done.left_out:
        tell(f"Left out {done.left_out:,} images that are repeats, or that the SIPTS was fitted on.")
    tell_suspects(done.suspects)
    destination.deliver(done.model)
    present(done.model, as_json, suspects=done.suspects)


@app.command()
def add_attack(
    model: options.Model,
    attack: options.Attacks,
    clean: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="Recalibrate on these. By default, on those it last was.")
    ] = None,
    prepared: options.Prepared = False,
    out: options.Out = None,
    publish: options.Publish = None,
    note: options.Note = None,
    threads: options.Threads = None,
    as_json: options.AsJson = False,
) -> None:
    """Search new attacks, and assemble a SIPTS that covers them and the old ones."""
    from sipts_assembly.add_attack import add_attacks

    attacks = options.parse_attacks(attack)
    destination = Destination(out, publish, [*(clean or ()), *attacks.values()], note).required()
    old = sipts.load(model)
    with options.connect() as store, working(store, threads) as (runners, watcher):
        new = add_attacks(store, runners, old, attacks, watcher, clean or None, prepared)
    destination.deliver(new)
    present(new, as_json)


def _summary(model: "Sipts", test: "Report | None") -> dict[str, object]:
    made = {
        "Method": model.method,
        "Members": len(model.members),
        "Drawn sets": len(model.sets),
        "Threshold": f"{model.threshold:.4g}",
    }
    if not test:
        return {**made}
    rates = {"False positives": test.fpr, "Mean recall": test.mean_recall, "Worst set's recall": test.worst_set_recall}
    rates |= {f"Recall on {attack}": figures.recall for attack, figures in test.attacks.items()}
    by_attack = {f"F1 on {attack}": f"{figures.f1:.3f}" for attack, figures in test.attacks.items()}
    return {**made, **{label: percent(rate) for label, rate in rates.items()}, **by_attack}
