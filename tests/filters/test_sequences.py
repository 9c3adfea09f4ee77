import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts import SiptsError, sequences
from sipts.filters import all_filters


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("Blur + Adaptive Smoothing + pixellate", "blur > adaptive_smoothing > pixellate:8"),
        (" predict : 2,median ", "predict:2 > median"),
        ("predict-wide -> nothing", "predict_wide:3"),
        ("nothing", "nothing"),
    ],
)
def test_reads_sequences_as_people_type_them(typed, canonical):
    assert sequences.canonical(typed) == canonical


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("blurr", "No filter named 'blurr'"),
        ("blur:3", "no parameter"),
        ("jpeg:7", "50 or 75"),
        ("blur," * 8 + "blur", "at most 8"),
    ],
)
def test_names_what_is_wrong(typed, cause):
    with pytest.raises(SiptsError, match=cause):
        sequences.parse(typed)


WORDS = st.sampled_from([f.name for f in all_filters()] + [">", ":", ",", " ", "4", "nothing"]) | st.text(max_size=3)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(WORDS, max_size=8).map("".join))
def test_any_text_is_refused_in_one_line_or_round_trips(text):
    try:
        steps = sequences.parse(text)
    except SiptsError as error:
        assert "\n" not in str(error)
    else:
        assert sequences.parse(sequences.spell(steps)) == steps


@pytest.mark.parametrize(
    ("function", "outcome"),
    [
        ("def invert(images): return 255 - images", "[250]"),
        ("def Invert(images): return 255 - images", "lower-case name"),
        ("def invert(images, broken=1 / 0): ...", "The plug-in mine failed to load: ZeroDivisionError"),
    ],
)
def test_another_package_adds_a_filter_through_its_entry_point(tmp_path, function, outcome):
    (tmp_path / "mine.py").write_text(f"from sipts.filters import image_filter\n@image_filter()\n{function}\n")
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sipts.filters]\nmine = mine\n")
    code = (
        "from sipts import sequences; import numpy; print(sequences.apply(sequences.parse('invert'), numpy.uint8([5])))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run([sys.executable, "-c", code], env=environment, text=True, capture_output=True)
    assert outcome in (done.stdout + done.stderr).splitlines()[-1]
