import sys

import pytest
import torch

from sipts.attacks import square, universal_patterns
from tests.attacks import tiny

# Threads only slow down a network this small.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    monkeypatch.setattr(universal_patterns, "STEPS", 30)
    monkeypatch.setattr(square, "QUERIES", 150)


@pytest.fixture
def clean(tmp_path):
    return tiny.write_folder(tmp_path / "clean", *tiny.images(12))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.zip"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder of a user whose `my_model.py` is forgotten after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("my_model", None)
