"""A pipeline as people type it, on the command line or in a form: from text to a Pipeline and back."""

import re
from typing import Any, get_args

from pydantic import ValidationError

from sipts.errors import SiptsError
from sipts.pipeline import CropRounding, Interpolation, Pipeline

COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0)}

_SIZE = "N or HEIGHTxWIDTH, each from 1 to 8192"
FORMS = {
    "resize": _SIZE,
    "crop": _SIZE,
    "interpolation": f"one of {', '.join(get_args(Interpolation))}",
    "crop_rounding": " or ".join(get_args(CropRounding)),
    "background": f"{', '.join(COLOURS)} or R,G,B, each from 0 to 255",
}
MEANINGS = {
    "resize": "Scale the short side to N, or both to HEIGHTxWIDTH.",
    "crop": "Then take the centre: a square of N, or HEIGHTxWIDTH.",
    "interpolation": f"How to resize: {FORMS['interpolation']}. Default: bilinear.",
    "crop_rounding": "even, as torchvision places a crop, or down, as transformers does.",
    "exif_rotation": "First turn a photo as its EXIF tag says.",
    "background": "Behind transparent pixels: white, black or R,G,B. By default alpha is dropped.",
}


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
    texts = dict(zip(FORMS, (resize, crop, interpolation, crop_rounding, background), strict=True))
    given = {field: _parse(field, text) for field, text in texts.items() if text is not None}
    if exif_rotation:
        given["exif_rotation"] = True
    if not given:
        return default
    inherited = default.model_dump() if default and resize is None and crop is None else {}
    return Pipeline(**inherited | given)


def as_text(pipeline: Pipeline) -> dict[str, str]:
    """The fields that are not at their defaults, as they would be typed. That of a flag is empty."""

    def typed(field: str, value: object) -> str:
        if isinstance(value, tuple):
            return ("," if field == "background" else "x").join(map(str, value))
        return "" if value is True else str(value)

    return {field: typed(field, value) for field, value in pipeline.model_dump(exclude_defaults=True).items()}


def as_options(pipeline: Pipeline) -> str:
    """The options that give this pipeline."""
    return " ".join(f"{_flag(field)} {text}".strip() for field, text in as_text(pipeline).items())


def _parse(field: str, text: str) -> Any:
    word = text.lower()
    value: Any = COLOURS.get(word, word)
    if re.fullmatch(r"[0-9]{1,9}([x×][0-9]{1,9}|(,[0-9]{1,9}){2})?", word):
        numbers = tuple(map(int, re.findall("[0-9]+", word)))
        value = numbers if len(numbers) > 1 else numbers[0]
    try:
        return getattr(Pipeline.model_validate({field: value}, strict=True), field)
    except ValidationError:
        raise SiptsError(f"{_flag(field)} {text}: give {FORMS[field]}") from None


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")
