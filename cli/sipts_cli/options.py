"""Options that several commands share, and those derived from a job's settings."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from sipts.errors import SiptsError
from sipts.methods import METHODS
from sipts.pipeline import Pipeline
from sipts.settings import Settings
from sipts_cli import pipeline_options

if TYPE_CHECKING:
    from sipts_store import Store

Command = TypeVar("Command", bound=Callable[..., None])

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A SIPTS file, or a published name, name:3 or name@alias.")]
_CLEAN = typer.Option(
    "--clean", metavar="PATH", help="Clean images: a folder, zip, tar, .npy or .npz. May be repeated."
)
_ATTACK = typer.Option("--attack", metavar="NAME=PATH", help="One attack's images. May be repeated.")
Clean = Annotated[list[str], _CLEAN]
Attacks = Annotated[list[str], _ATTACK]
AnyClean = Annotated[list[str] | None, _CLEAN]
AnyAttacks = Annotated[list[str] | None, _ATTACK]
Classifier = Annotated[
    str,
    typer.Option(
        metavar="C",
        help="MODULE:FUNCTION or FILE.py:FUNCTION that returns a PyTorch module, hf:NAME, or a model file.",
    ),
]
Prepared = Annotated[
    bool, typer.Option("--prepared", help="The images have been through the pipeline, so it is not applied again.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds every random choice.")]
Out = Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Save the SIPTS in this file.")]
Publish = Annotated[
    str | None, typer.Option("--publish", metavar="NAME", help="Publish the SIPTS as this name's next version.")
]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A line to keep in the SIPTS, such as what changed.")]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, metavar="N", help="Threads for tasks. By default, one a core.")
]
Detach = Annotated[bool, typer.Option("--detach", help="Only queue the job, for `sipts orchestrator` to run.")]
Limit = Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="Show at most this many.")]


def connect() -> "Store":
    from sipts_store import open_store

    return open_store()


def parse_attacks(pairs: Sequence[str]) -> dict[str, str]:
    attacks: dict[str, str] = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not (name and path):
            raise SiptsError(f"--attack {pair}: write NAME=PATH, as in fgsm=images/fgsm")
        if name in attacks:
            raise SiptsError(f"--attack: the name {name} is given twice")
        attacks[name] = str(Path(path).expanduser())  # A shell leaves the ~ after an = alone.
    return attacks


def with_pipeline(command: Command) -> Command:
    """Replace a command's `**keywords` with the options of a pipeline."""
    return _with_parameters(command, pipeline_options.parameters())


def with_settings(command: Command) -> Command:
    """The same with an option for each field of Settings too."""
    derived = [_parameter(name, field) for name, field in Settings.model_fields.items() if name != "pipeline"]
    return _with_parameters(command, [*derived, *pipeline_options.parameters()])


def _with_parameters(command: Command, added: Sequence[inspect.Parameter]) -> Command:
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return command


def settings_of(options: Mapping[str, Any], base: Settings | None = None, pipeline: Pipeline | None = None) -> Settings:
    """The options that were given, over `base` or the defaults. `pipeline` is the default one."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    given["pipeline"] = pipeline_options.take_pipeline(given, base.pipeline if base else pipeline)
    if "fpr" in given:
        if given.get("best_f1"):
            raise SiptsError("--fpr and --best-f1 are two ways to set the threshold; give only one")
        given["best_f1"] = False
    try:
        return Settings.of(**(base.model_dump() if base else {}) | given)
    except SiptsError as error:
        field = next((name for name in Settings.model_fields if str(error).startswith(name)), None)
        raise SiptsError(str(error).replace(field, _flag(field), 1)) if field else error from None


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """Options default to None, and Settings fills in and checks the values."""
    origin, arguments = get_origin(field.annotation), get_args(field.annotation)
    kind: Any = arguments[0] if arguments else field.annotation
    text, metavar = field.description, "X" if kind is float else "N"
    if origin is Literal:
        kind, metavar, text = str, "NAME", f"{text} One of {', '.join(arguments)}."
    elif origin is tuple:
        kind, metavar, text = list[str], "TEXT", f"{text} May be repeated."
    by_method = ", ".join(
        f"{method.defaults[name]} for {key}" for key, method in METHODS.items() if name in method.defaults
    )
    if default := by_method or (kind is not bool and field.default not in (None, ()) and str(field.default)):
        text = f"{text} Default: {default}."
    option = typer.Option(_flag(name), help=text, metavar=None if kind is bool else metavar, rich_help_panel="Settings")
    annotation: Any = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
