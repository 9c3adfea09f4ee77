"""`sipts redteam`: measure a SIPTS against attackers who know it."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sipts
from sipts.errors import SiptsError
from sipts.pipeline_text import as_options
from sipts_cli import options
from sipts_cli.attack import Device, Mean, Std, parse_numbers
from sipts_cli.output import facts, print_json, say, table, tell
from sipts_cli.progress import announce_compiling, progress_bar

if TYPE_CHECKING:
    from sipts.redteam.report import RobustnessReport


def redteam(
    model: options.Model,
    classifier: options.Classifier,
    clean: Annotated[
        list[str],
        typer.Option(
            metavar="PATH",
            help="Clean images that the search never saw. Folders named 0, 1, … give their classes. May be repeated.",
        ),
    ],
    prepared: Annotated[
        bool,
        typer.Option("--prepared", help="The clean images have been through the pipeline already."),
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="EVASIVE.zip", help="Save the images that got through, for the next search.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="Attack N images, drawn at random.")] = 64,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Steps at each budget. By default, a round in every style.")
    ] = None,
    budget: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="The most grey levels that a pixel may change. May be repeated. Default: 1 to 128."
        ),
    ] = None,
    attacker: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this one of sequence, pool and orthogonal. May be repeated."),
    ] = None,
    device: Device = "cpu",
    mean: Mean = None,
    std: Std = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Attack your own classifier and its SIPTS together, and report how often both are beaten."""
    normalisation = parse_numbers("--mean", mean), parse_numbers("--std", std)

    from sipts.attacks.loading import load_classifier
    from sipts.redteam.assess import BUDGETS, STEPS, assess
    from sipts.redteam.attackers import ATTACKERS

    known = {each.name: each for each in ATTACKERS}
    if unknown := set(attacker or ()) - known.keys():
        raise SiptsError(f"--attacker {min(unknown)}: choose from {', '.join(known)}")
    announce_compiling()
    # Whatever the user's code prints must stay out of the JSON.
    with redirect_stdout(sys.stderr), progress_bar() as bar:
        report = assess(
            sipts.load(model),
            load_classifier(classifier, device=device, mean=normalisation[0], std=normalisation[1]),
            clean,
            prepared=prepared,
            out=out,
            limit=limit,
            steps=STEPS if steps is None else steps,
            budgets=budget or BUDGETS,
            attackers=[known[name] for name in dict.fromkeys(attacker or known)],
            seed=seed,
            progress=lambda done, total: bar.stage("Attacking", done, total),
        )
    if report.pipeline_of == "classifier":
        tell("This SIPTS has no pipeline, so the classifier's own prepared the images for both.")
    saved = sum(result.evasive for result in report.attackers.values())
    if out:
        tell(f"Saved {saved:,} evasive images in {out}." if saved else f"None got through, so {out} was not written.")
    if as_json:
        print_json(report.model_dump(mode="json") | {"out": str(out) if out and saved else None})
    else:
        _show(report)


def _show(report: "RobustnessReport") -> None:
    from sipts.redteam.retries import RETRIES

    best, budgets, levels = report.best, report.budgets, [level.name for level in report.levels]
    results = {**report.attackers, "best": best}
    facts(
        {
            "Attacked": f"{report.images:,} images, with {report.steps} steps at each budget",
            "Classes": None if report.labelled else "the classifier's own, as not every image has a label",
            "Pipeline": report.pipeline and as_options(report.pipeline),
            "Members without gradients": report.members_without_gradients or None,
            "Thresholds": ", ".join(f"{level.name} flags {level.fpr:.1%}" for level in report.levels)
            + f" of {report.clean_images:,} clean images",
            "Median rms change": best.median_rms and f"{best.median_rms:.2f} grey levels to get through",
        }
    )
    table(
        ["budget", "fool the classifier", *results],
        ([f"{b}/255", f"{best.fooled[b]:.0%}", *(r.at(b) for r in results.values())] for b in budgets),
        "Images that fool the classifier and pass the SIPTS at its own threshold",
    )
    table(
        ["budget", "false positives", "first try", *(f"+{count}" for count in RETRIES[1:])],
        ([f"{b}/255", level, *(best.at(b, level, r) for r in RETRIES)] for level in levels for b in budgets),
        "The best attacker, by threshold and one-pixel retries",
    )
    say()
    say("Brackets hold 95% intervals. A stronger attacker may do better.")
