"""Files and databases of every format version still open and give their verdicts. Never remake an old fixture."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import sipts
from sipts.detector.file import VERSION
from sipts.images.dataset import image_at
from sipts_cli.main import run
from sipts_store import open_store


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request):
    return Path(__file__).parent / str(request.param)


def verdicts(model, folder):
    return [[verdict.adversarial, verdict.score] for verdict in model.detect(folder / "images.npy")]


def test_files_give_their_verdicts(folder):
    for name, expected in json.loads((folder / "verdicts.json").read_text()).items():
        assert verdicts(sipts.load(folder / f"{name}.sipts"), folder) == expected


def test_a_database_opens_whole(folder, tmp_path, monkeypatch):
    (tmp_path / "old.db").write_bytes(gzip.decompress((folder / "sipts.db.gz").read_bytes()))
    monkeypatch.setenv("SIPTS_DATABASE_URL", f"sqlite:///{tmp_path / 'old.db'}")
    assert run(["db", "upgrade"]) == 0
    with open_store() as store:
        for job, (name, expected) in enumerate(json.loads((folder / "verdicts.json").read_text()).items(), 1):
            assert verdicts(store.models.load(store.models.find(name)), folder) == expected
            assert verdicts(store.work.result(job).model, folder) == expected
            assert [generation.number for generation in store.work.history(job)] == [0, 1]
            assert image_at(store.blobs, store.jobs.plan(job).clean, 0)[1].shape == (12, 12, 3)


def test_a_key_draws_the_sets_that_it_always_has():
    folder = Path(__file__).parent / "1"
    model = sipts.load(folder / "residual.sipts")
    judge = model.changed(key="7" * 64, sets=model.sets[:1] * 100).judge
    assert judge.draw(np.load(folder / "images.npy")).tolist() == [75, 15, 70, 70, 20, 90, 94, 6]
