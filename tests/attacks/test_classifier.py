import copy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sipts.attacks.classifier import logits, standardise, to_floats, to_pixels
from sipts.attacks.generate import generate
from sipts.attacks.loading import load_classifier
from sipts.errors import SiptsError
from tests.attacks import tiny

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
    assert isinstance(classifier.model, torch.nn.Dropout)
    assert not classifier.model.training


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("my_model", "should be module:function"),
        ("absent.onnx", "a model file that exists"),
        ("my_model.py", "should be module:function"),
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


def test_a_missing_torch_names_the_extra(clean, out):
    code = "import sys; sys.modules['torch'] = None; from sipts_cli.main import main; main()"
    arguments = ["--classifier", "my_model:build", "--clean", clean, "--attack", "fgsm", "--out", out]
    ended = subprocess.run([sys.executable, "-c", code, "attack", *arguments], capture_output=True, text=True)
    assert 'pip install "sipts[attacks]"' in ended.stderr


def test_only_the_attacks_that_use_foolbox_miss_it(clean, out, monkeypatch):
    monkeypatch.setitem(sys.modules, "foolbox", None)
    assert generate(tiny.classifier(), clean, "fgsm", out).kept
    with pytest.raises(SiptsError, match=r'pip install "sipts\[attacks\]"'):
        generate(tiny.classifier(), clean, "cw", out)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda scores: SimpleNamespace(logits=scores),
        lambda scores: {"features": scores * 0, "logits": scores},
        lambda scores: (scores, None),
        lambda scores: scores[..., None, None].double(),
    ],
    ids=["attribute", "mapping", "tuple", "doubles of 1x1"],
)
def test_logits_are_found_in_any_answer(wrap):
    images = to_floats(tiny.images(3)[0])
    wrapped = standardise(tiny.Calling(lambda images: wrap(tiny.classifier()(images))))
    assert np.array_equal(logits(wrapped, images), logits(tiny.classifier(), images))


@pytest.mark.parametrize("attack", ["pgd", "deepfool", "universal"])
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16, torch.float64])
def test_any_precision_can_be_attacked(clean, out, precision, attack):
    model = torch.nn.Sequential(copy.deepcopy(tiny.classifier()).to(precision), torch.nn.Softmax(1))
    assert generate(model, clean, attack, out, limit=6).kept


def test_a_model_that_casts_for_itself_gets_every_bit_of_its_input():
    seen, model = [], tiny.Calling(lambda images: seen.append(images.dtype) or images.flatten(1).bfloat16())
    model.weights = torch.nn.Parameter(torch.ones(1, dtype=torch.bfloat16))
    logits(standardise(model), to_floats(tiny.images(1)[0]))
    assert seen == [torch.float32]


def test_mean_and_std_normalise_the_input():
    images = to_floats(tiny.images(3)[0])
    loaded = load_classifier("tests.attacks.tiny:classifier", mean=[0.1, 0.2, 0.3], std=[0.5])
    by_hand = (images - np.float32([0.1, 0.2, 0.3])[:, None, None]) * 2
    assert np.allclose(logits(loaded, images), logits(tiny.classifier(), by_hand))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "abacus"}, "cannot use device 'abacus'"),
        ({"device": "cuda:99"}, "cannot use device"),
        ({"std": [0]}, "above 0"),
        ({"mean": [0.5, 0.5]}, "one number or three"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SiptsError, match=message):
        load_classifier("tests.attacks.tiny:classifier", **options)
