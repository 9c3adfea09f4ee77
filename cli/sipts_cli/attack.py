"""`sipts attack`: make a dataset of adversarial images from a classifier and clean ones."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sipts.errors import SiptsError
from sipts.pipeline_text import as_options, parse_pipeline
from sipts_cli import options
from sipts_cli.output import facts, print_json, say
from sipts_cli.progress import progress_bar

if TYPE_CHECKING:
    from sipts.attacks.generate import AttackSummary

Device = Annotated[
    str, typer.Option(metavar="D", help="Where the classifier runs: cpu, cuda, cuda:1, mps, or auto for a GPU if any.")
]
Mean = Annotated[str | None, typer.Option(metavar="R,G,B", help="Subtract this from the classifier's 0 to 1 input.")]
Std = Annotated[str | None, typer.Option(metavar="R,G,B", help="Then divide by this.")]


@options.with_pipeline
def attack(
    classifier: options.Classifier,
    clean: Annotated[
        list[str],
        typer.Option(metavar="PATH", help="Clean images. Folders named 0, 1, … give their classes. May be repeated."),
    ],
    name: Annotated[
        str,
        typer.Option(
            "--attack",
            metavar="NAME",
            help="With a bound on each pixel: fgsm, bim, mbim, pgd, di, ti, jpeg_pgd, square or universal. "
            "Without: patch, jsma, deepfool, cw, hopskipjump or localsearch.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="Where to write the attacked images.")],
    eps: Annotated[
        str | None,
        typer.Option(
            metavar="E",
            help="The bound on a pixel of the original, as 8/255 or 0.03. "
            "By default it doubles, up to 64/255, until the classifier is fooled.",
        ),
    ] = None,
    targeted: Annotated[bool, typer.Option("--targeted", help="Aim each image at a random wrong class.")] = False,
    patterns: Annotated[
        int | None, typer.Option(metavar="N", help="How many universal perturbations or patches to train. Default: 8.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Attack only N images, drawn at random.")] = None,
    device: Device = "cpu",
    mean: Mean = None,
    std: Std = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    **steps: Any,
) -> None:
    """Attack your own classifier and save the images that fool it. Repeat an interrupted command to resume it."""
    parse_pipeline(**steps)  # A slip is refused before the slow import and any download.
    normalisation = parse_numbers("--mean", mean), parse_numbers("--std", std)

    # torch takes seconds to import, which --help should not wait for.
    from sipts.attacks.generate import generate
    from sipts.attacks.loading import load_classifier

    # Whatever the user's code prints must stay out of the JSON.
    with redirect_stdout(sys.stderr):
        model = load_classifier(classifier, device=device, mean=normalisation[0], std=normalisation[1])
        with progress_bar() as bar:
            summary = generate(
                model,
                clean,
                name,
                out,
                pipeline=parse_pipeline(**steps, default=model.pipeline),
                eps=eps,
                targeted=targeted,
                patterns=patterns,
                limit=limit,
                seed=seed,
                progress=lambda done, total: bar.stage("Attacking", done, total),
                pattern_progress=lambda done, total: bar.stage("Training patterns", done, total),
            )
    if as_json:
        totals = {"images": summary.images, "destruction_rate": summary.destruction_rate}
        search_options = summary.pipeline and as_options(summary.pipeline)
        print_json({"out": str(out), **asdict(summary), **totals, "pipeline_options": search_options})
    else:
        _show(summary, out)


def parse_numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(Fraction(number)) for number in text.split(",")]
    except (ValueError, ZeroDivisionError, OverflowError):
        raise SiptsError(f"{flag} {text}: give one number or three, as in 0.485,0.456,0.406") from None


def _show(summary: "AttackSummary", out: Path) -> None:
    facts(
        {
            "Clean images": f"{summary.images:,}",
            "Patterns trained": summary.patterns or None,
            "Already misclassified": f"{summary.misclassified:,}" if summary.labelled else None,
            f"Resisted {summary.attack}": f"{summary.resisted:,}",
            "Undone by rounding to 8 bits": f"{summary.destroyed:,} (destruction rate {summary.destruction_rate:.1%})",
            "Saved": f"{summary.kept:,} in {out}",
        }
    )
    if not summary.labelled:
        say("Not every image has a class folder or a label, so the classifier's own predictions were taken as true.")
    if summary.pipeline and (search_options := as_options(summary.pipeline)):
        say(f"It records the pipeline, which `sipts search` will use too: {search_options}")
