import subprocess
import sys
from typing import get_args

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sipts.errors import SiptsError
from sipts.pipeline import CropRounding, Interpolation, Pipeline
from sipts.pipeline_text import as_options, parse_pipeline
from sipts_cli import options

sides, levels = st.integers(1, 8192), st.integers(0, 255)
sizes = st.none() | sides | st.tuples(sides, sides)
pipelines = st.builds(
    Pipeline,
    resize=sizes,
    crop=sizes,
    interpolation=st.sampled_from(get_args(Interpolation)),
    crop_rounding=st.sampled_from(get_args(CropRounding)),
    exif_rotation=st.booleans(),
    background=st.none() | st.tuples(levels, levels, levels),
)

app = typer.Typer()


@app.command()
@options.with_pipeline
def show(**steps):
    pipeline = parse_pipeline(**steps)
    print((pipeline or Pipeline()).model_dump_json())


@settings(max_examples=50, deadline=None, derandomize=True)
@given(pipelines)
def test_printed_options_give_the_same_pipeline(pipeline):
    assert Pipeline.model_validate_json(CliRunner().invoke(app, as_options(pipeline).split()).stdout) == pipeline


def test_height_comes_first_and_colours_have_names():
    assert parse_pipeline("200X300", background="White") == Pipeline(resize=(200, 300), background=(255, 255, 255))


def test_a_size_replaces_the_default_and_other_options_amend_it():
    own = Pipeline(resize=235, crop=224, interpolation="bicubic")
    assert parse_pipeline() is None
    assert parse_pipeline(default=own) == own
    assert parse_pipeline("256", "224", default=own) == Pipeline(resize=256, crop=224)
    assert parse_pipeline(exif_rotation=True, default=own) == own.model_copy(update={"exif_rotation": True})


@pytest.mark.parametrize(
    ("field", "text"),
    [
        *(("resize", text) for text in ("0", "-5", "9000", "2.5", "", "1x2x3", "1,2,3", "white", "9" * 5000)),
        ("crop", "224x0"),
        ("interpolation", "cubic"),
        ("crop_rounding", "up"),
        *(("background", text) for text in ("255", "0,0,256", "1x2", "mauve")),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_value_names_its_option_and_the_right_form(field, text):
    with pytest.raises(SiptsError, match=f"^--{field.replace('_', '-')} {text}: give "):
        parse_pipeline(**{field: text})


def test_nothing_heavy_is_imported():
    code = "import sys, sipts_cli.pipeline_options; print({'numpy', 'PIL', 'cv2', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
