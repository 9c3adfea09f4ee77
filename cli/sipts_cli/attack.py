"""`sipts attack`: make a dataset of adversarial images from a classifier and clean ones."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sipts_cli import options
from sipts_cli.output import facts, print_json, say
from sipts_cli.progress import progress_bar

if TYPE_CHECKING:
    from sipts.attacks.generate import Summary


def attack(
    classifier: options.Classifier,
    clean: Annotated[
        Path, typer.Option(metavar="PATH", help="Clean images. Folders named 0, 1, … give their true classes.")
    ],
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
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Attack your own classifier and save the images that fool it. Repeat an interrupted command to resume it."""
    # torch and ART take seconds to import, which --help should not wait for.
    from sipts.attacks.classifier import load_classifier
    from sipts.attacks.generate import generate

    # Whatever the user's code prints must stay out of the JSON.
    with redirect_stdout(sys.stderr), progress_bar() as bar:
        summary = generate(
            load_classifier(classifier),
            clean,
            name,
            out,
            eps=eps,
            targeted=targeted,
            limit=limit,
            seed=seed,
            progress=lambda done, total: bar.stage("Attacking", done, total),
        )
    if as_json:
        totals = {"images": summary.images, "destruction_rate": summary.destruction_rate}
        print_json({"out": str(out), **asdict(summary), **totals})
    else:
        _show(summary, out)


def _show(summary: "Summary", out: Path) -> None:
    facts(
        {
            "Clean images": f"{summary.images:,}",
            "Already misclassified": f"{summary.misclassified:,}" if summary.labelled else None,
            f"Resisted {summary.attack}": f"{summary.resisted:,}",
            "Undone by rounding to 8 bits": f"{summary.destroyed:,} (destruction rate {summary.destruction_rate:.1%})",
            "Saved": f"{summary.kept:,} in {out}",
        }
    )
    if not summary.labelled:
        say("No class folders were found, so the classifier's own predictions were taken as true.")
