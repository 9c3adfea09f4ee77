"""The options that say what happens to a file before the classifier sees it, from text to a Pipeline and back."""

import re
from typing import Annotated, Any, get_args

import typer
from pydantic import ValidationError

from sipts.errors import SiptsError
from sipts.pipeline import CropRounding, Interpolation, Pipeline

COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0)}

_SIZE = "N or HEIGHTxWIDTH, each from 1 to 8192"
_FORMS = {
    "resize": _SIZE,
    "crop": _SIZE,
    "interpolation": f"one of {', '.join(get_args(Interpolation))}",
    "crop_rounding": " or ".join(get_args(CropRounding)),
    "background": f"{', '.join(COLOURS)} or R,G,B, each from 0 to 255",
}


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Pipeline")


ResizeOption = Annotated[str | None, _option("--resize", "N", "Scale the short side to N, or both to HEIGHTxWIDTH.")]
CropOption = Annotated[str | None, _option("--crop", "N", "Then take the centre: a square of N, or HEIGHTxWIDTH.")]
InterpolationOption = Annotated[
    str | None, _option("--interpolation", "NAME", f"How to resize: {_FORMS['interpolation']}. Default: bilinear.")
]
CropRoundingOption = Annotated[
    str | None,
    _option("--crop-rounding", "NAME", "even, as torchvision places a crop, or down, as transformers does."),
]
ExifRotationOption = Annotated[bool, _option("--exif-rotation", None, "First turn a photo as its EXIF tag says.")]
BackgroundOption = Annotated[
    str | None,
    _option("--background", "COLOUR", "Behind transparent pixels: white, black or R,G,B. By default alpha is dropped."),
]


def parse_pipeline(
    resize: str | None = None,
    crop: str | None = None,
    interpolation: str | None = None,
    crop_rounding: str | None = None,
    exif_rotation: bool = False,
    background: str | None = None,
    *,
    default: Pipeline | None = None,
) -> Pipeline | None:
    """The pipeline that the options give, or `default` if there are none.

    With --resize or --crop they give all of it, so that they mean the same to every command. Others amend `default`.
    """
    texts = dict(zip(_FORMS, (resize, crop, interpolation, crop_rounding, background), strict=True))
    given = {field: _parse(field, text) for field, text in texts.items() if text is not None}
    if exif_rotation:
        given["exif_rotation"] = True
    if not given:
        return default
    inherited = default.model_dump() if default and resize is None and crop is None else {}
    return Pipeline(**inherited | given)


def as_options(pipeline: Pipeline) -> str:
    """The options that give this pipeline."""
    words = []
    for field, value in pipeline.model_dump(exclude_defaults=True).items():
        words.append(_flag(field))
        if isinstance(value, tuple):
            words.append(("," if field == "background" else "x").join(map(str, value)))
        elif value is not True:
            words.append(str(value))
    return " ".join(words)


def _parse(field: str, text: str) -> Any:
    word = text.lower()
    value: Any = COLOURS.get(word, word)
    if re.fullmatch(r"[0-9]{1,9}([x×][0-9]{1,9}|(,[0-9]{1,9}){2})?", word):
        numbers = tuple(map(int, re.findall("[0-9]+", word)))
        value = numbers if len(numbers) > 1 else numbers[0]
    try:
        return getattr(Pipeline.model_validate({field: value}, strict=True), field)
    except ValidationError:
        raise SiptsError(f"{_flag(field)} {text}: give {_FORMS[field]}") from None


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")
