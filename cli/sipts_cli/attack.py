"""`sipts attack`: make a dataset of adversarial images from a classifier and clean ones."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

if TYPE_CHECKING:
    from sipts.attacks.generate import Summary


def attack(
    classifier: Annotated[
        str,
        typer.Option(
            metavar="MODULE:FUNCTION",
            help="A function that returns your PyTorch classifier. MODULE may be a path to a .py file.",
        ),
    ],
    clean: Annotated[Path, typer.Option(help="Clean images. Folders named 0, 1, … give their true classes.")],
    name: Annotated[
        str,
        typer.Option(
            "--attack", metavar="NAME", help="fgsm, bim, mbim, pgd, jsma, deepfool, cw, hopskipjump or localsearch."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="Where to write the attacked images.")],
    eps: Annotated[
        str | None,
        typer.Option(
            metavar="E",
            help="The most that fgsm, bim, mbim or pgd may change a pixel, as 8/255 or 0.03. "
            "By default it doubles from 4/255 to 64/255 until the image fools the classifier.",
        ),
    ] = None,
    targeted: Annotated[bool, typer.Option("--targeted", help="Aim each image at a random wrong class.")] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Attack only N images, drawn at random.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds every random choice.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Attack your own classifier and save the images that fool it. Repeat an interrupted command to resume it."""
    # torch and ART take seconds to import, which --help should not wait for.
    from sipts.attacks.classifier import load_classifier
    from sipts.attacks.generate import generate

    stderr = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bar = Progress(*columns, console=stderr, transient=True, disable=not stderr.is_terminal)
    # Whatever the user's code prints must stay out of the JSON.
    with redirect_stdout(sys.stderr), bar:
        task = bar.add_task("Attacking", total=None)
        summary = generate(
            load_classifier(classifier),
            clean,
            name,
            out,
            eps=eps,
            targeted=targeted,
            limit=limit,
            seed=seed,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    if as_json:
        totals = {"images": summary.images, "destruction_rate": summary.destruction_rate}
        print(json.dumps({"out": str(out), **asdict(summary), **totals}))
    else:
        _show(summary, out)


def _show(summary: "Summary", out: Path) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right")
    table.add_row(f"{summary.images:,}", "clean images")
    if summary.labelled:
        table.add_row(f"{summary.misclassified:,}", "misclassified before the attack")
    table.add_row(f"{summary.resisted:,}", f"resisted {summary.attack}")
    table.add_row(
        f"{summary.destroyed:,}", f"undone by rounding to 8 bits (destruction rate {summary.destruction_rate:.1%})"
    )
    table.add_row(f"{summary.kept:,}", f"saved in {out}")
    console = Console(markup=False, highlight=False)
    console.print(table)
    if not summary.labelled:
        console.print("No class folders were found, so the classifier's own predictions were taken as true.")
