"""The options that say what happens to a file before the classifier sees it."""

import inspect
from collections.abc import MutableMapping
from typing import Annotated, Any

import typer

from sipts.pipeline import Pipeline
from sipts.pipeline_text import MEANINGS, parse_pipeline

METAVARS = {"resize": "N", "crop": "N", "interpolation": "NAME", "crop_rounding": "NAME", "background": "COLOUR"}


def parameters() -> list[inspect.Parameter]:
    """For a command's signature."""

    def parameter(field: str) -> inspect.Parameter:
        flag, metavar = "--" + field.replace("_", "-"), METAVARS.get(field)
        option = typer.Option(flag, metavar=metavar, help=MEANINGS[field], rich_help_panel="Pipeline")
        annotation: Any = Annotated[str | None, option] if metavar else Annotated[bool, option]
        default = None if metavar else False
        return inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    return [parameter(field) for field in MEANINGS]


def take_pipeline(options: MutableMapping[str, Any], default: Pipeline | None = None) -> Pipeline | None:
    """Remove the pipeline's options from those of a command, and give what they say."""
    return parse_pipeline(**{field: options.pop(field) for field in MEANINGS if field in options}, default=default)
