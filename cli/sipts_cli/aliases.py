"""The commands of `sipts models` that move aliases."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sipts.errors import SiptsError
from sipts_cli import options
from sipts_cli.evaluate import measure, stop_on
from sipts_cli.output import print_json, say, tell

if TYPE_CHECKING:
    from sipts.detector.model import Sipts
    from sipts.detector.records import Report
    from sipts_store.models import Published

Alias = Annotated[str, typer.Argument(metavar="NAME@ALIAS")]


def alias(
    model: Annotated[str, typer.Argument(metavar="NAME:VERSION")],
    alias: Annotated[str, typer.Argument(help="Such as production.")],
    unless_worse: Annotated[
        bool,
        typer.Option(
            "--unless-worse",
            help="Exit with 1 instead if it does worse than the alias's version, on the given images or their own.",
        ),
    ] = False,
    clean: options.AnyClean = None,
    attack: options.AnyAttacks = None,
    prepared: options.Prepared = False,
    as_json: options.AsJson = False,
) -> None:
    """Point NAME@ALIAS at a version."""
    from sipts.detector.gates import worse_than

    if (clean or attack) and not unless_worse:
        raise SiptsError("--clean and --attack are for --unless-worse; give that too.")
    if clean and not attack:
        raise SiptsError("Give --attack too, or a SIPTS that flags nothing would pass.")
    with options.connect() as store:
        target = store.models.find(model)
        current = store.models.under_alias(target.name, alias) if unless_worse else None
        if current:
            both = {str(version): store.models.load(version) for version in (target, current)}
            reports = measure(list(both.values()), clean, attack, prepared) if attack else _test_figures(both)
            stop_on(worse_than(reports[0], reports[-1]))
        elif unless_worse:
            tell(f"{target.name}@{alias} is new, so nothing was compared.")
        target = store.models.set_alias(str(target), alias, replacing=current)
    report_version(target, f"{target.name}@{alias} is now {target}.", as_json)


def _test_figures(models: dict[str, "Sipts"]) -> list["Report"]:
    if lacking := [name for name, model in models.items() if not model.test]:
        raise SiptsError(f"{lacking[0]} was recalibrated and has no test figures; give --clean and --attack.")
    return [model.test for model in models.values() if model.test]


def rollback(model: Alias, as_json: options.AsJson = False) -> None:
    """Put an alias back where it was before its last move."""
    with options.connect() as store:
        target = store.models.rollback(*_name_and_alias(model))
    report_version(target, f"{model} is back at {target}.", as_json)


def delete_alias(model: Alias, as_json: options.AsJson = False) -> None:
    """Delete an alias. Its versions stay, and a service that follows it keeps the one that it has."""
    with options.connect() as store:
        target = store.models.delete_alias(*_name_and_alias(model))
    report_version(target, f"Deleted {model}, which was {target}.", as_json)


def _name_and_alias(model: str) -> tuple[str, str]:
    name, _, alias = model.partition("@")
    if not alias:
        raise SiptsError(f"{model}: name the alias too, as in {name}@production")
    return name, alias


def report_version(published: "Published", text: str, as_json: bool) -> None:
    if as_json:
        print_json(asdict(published))
    else:
        say(text)
