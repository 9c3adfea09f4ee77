import importlib
import sys

import numpy as np
import pytest
import torch

from sipts.attacks.classifier import load_classifier, logits, standardise, to_floats, to_pixels
from sipts.errors import SiptsError

MODEL = """
import torch
def build(): return torch.nn.Dropout()
def number(): return 3
def broken(): raise ValueError("no weights\\nand more")
"""


@pytest.mark.parametrize(("file", "spec"), [("my_model.py", "my_model"), ("deep/my_model.py", "deep/my_model.py")])
def test_loads_by_module_or_path_in_eval_mode(project, file, spec):
    (project / "deep").mkdir()
    (project / file).write_text(MODEL)
    classifier = load_classifier(f"{spec}:build")
    assert isinstance(classifier, torch.nn.Dropout)
    assert not classifier.training


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("my_model", "should be module:function"),
        ("absent:build", "No module named 'absent'"),
        ("absent.py:build", "No such file"),
        ("my_model:absent", "no attribute 'absent'"),
        ("my_model:number", "returned int"),
        ("my_model:broken", "ValueError: no weights$"),
        ("json.py:build", "rename json.py"),
    ],
)
def test_bad_specs(project, spec, message):
    for name in ("my_model.py", "json.py"):
        (project / name).write_text(MODEL)
    with pytest.raises(SiptsError, match=message):
        load_classifier(spec)


def test_refuses_an_answer_that_is_not_logits():
    with pytest.raises(SiptsError, match=r"shape \(1, 3, 4, 4\)"):
        logits(standardise(torch.nn.Identity()), np.zeros((1, 3, 4, 4), np.float32))


def test_every_grey_level_survives_the_round_trip():
    pixels = np.arange(768).astype(np.uint8).reshape(1, 8, 32, 3)
    assert to_floats(pixels).shape == (1, 3, 8, 32)
    assert np.array_equal(to_pixels(to_floats(pixels)), pixels)


@pytest.mark.parametrize(("missing", "module"), [("torch", "classifier"), ("foolbox", "catalogue")])
def test_a_missing_library_names_the_extra(monkeypatch, missing, module):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, f"sipts.attacks.{module}", raising=False)
    with pytest.raises(SiptsError, match=r'pip install "sipts\[attacks\]"'):
        importlib.import_module(f"sipts.attacks.{module}")
