"""Files and databases of every format version still open and give their verdicts. Never remake an old fixture."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import sipts
from sipts.images.dataset import image_at
from sipts_cli.main import run
from sipts_store import open_store

HERE = Path(__file__).parent
FIRST = HERE / "1"


@pytest.fixture(params=sorted(HERE.glob("*/thorough")), ids=lambda kept: kept.parent.name)
def kept(request):
    return request.param


def verdicts(model):
    return [[verdict.adversarial, verdict.score] for verdict in model.detect(FIRST / "images.npy")]


def test_files_give_their_verdicts():
    for name, expected in json.loads((FIRST / "verdicts.json").read_text()).items():
        assert verdicts(sipts.load(FIRST / f"{name}.sipts")) == expected


def test_a_database_opens_whole(tmp_path, monkeypatch):
    (tmp_path / "old.db").write_bytes(gzip.decompress((FIRST / "sipts.db.gz").read_bytes()))
    monkeypatch.setenv("SIPTS_DATABASE_URL", f"sqlite:///{tmp_path / 'old.db'}")
    assert run(["db", "upgrade"]) == 0
    with open_store() as store:
        for job, (name, expected) in enumerate(json.loads((FIRST / "verdicts.json").read_text()).items(), 1):
            assert verdicts(store.models.load(store.models.find(name))) == expected
            assert verdicts(store.work.result(job).model) == expected
            assert [generation.number for generation in store.work.history(job)] == [0, 1]
            assert image_at(store.blobs, store.jobs.plan(job).clean, 0)[1].shape == (12, 12, 3)


def test_a_key_draws_the_sets_that_it_always_has():
    model = sipts.load(FIRST / "residual.sipts")
    scorer = model.changed(key="7" * 64, sets=model.sets[:1] * 100).scorer
    assert scorer.draw(np.load(FIRST / "images.npy")).tolist() == [75, 15, 70, 70, 20, 90, 94, 6]


def unpacked(path):
    return gzip.decompress(path.read_bytes())


def full_verdicts(model, images):
    return [[v.adversarial, v.score, v.attack, list(v.members)] for v in model.detect(images)]


def kept_files():
    return sorted(HERE.glob("*/thorough/*.sipts.gz"))


def expected_of(file):
    return json.loads(unpacked(file.with_name(file.name.replace(".sipts", ".json"))))


@pytest.mark.parametrize("file", kept_files(), ids=lambda file: f"{file.parts[-3]}-{file.name}")
def test_every_set_of_a_kept_file_scores_to_the_bit(file, monkeypatch):
    model, expected, images = sipts.Sipts.from_bytes(unpacked(file)), expected_of(file), file.with_name("images.zip")
    assert full_verdicts(model, images) == expected["verdicts"]
    assert full_verdicts(sipts.Sipts.from_bytes(model.to_bytes()), images) == expected["verdicts"]
    for chosen, scores in zip(model.sets, expected["by_set"], strict=True):
        assert [verdict.score for verdict in model.changed(sets=[chosen]).detect(images)] == scores
    monkeypatch.setenv("SIPTS_SECRET", "a secret")
    assert full_verdicts(sipts.Sipts.from_bytes(unpacked(file)), images) == expected["with_secret"]


@pytest.fixture
def old_store(kept, tmp_path, monkeypatch):
    (tmp_path / "old.db").write_bytes(unpacked(kept / "sipts.db.gz"))
    monkeypatch.setenv("SIPTS_DATABASE_URL", f"sqlite:///{tmp_path / 'old.db'}")
    assert run(["db", "upgrade"]) == 0
    with open_store() as store:
        yield store


def test_published_versions_aliases_and_events_are_kept(kept, old_store):
    for reference, name in {
        "colour:1": "colour",
        "colour@production": "recalibrated",
        "grey": "grey",
    }.items():
        model = old_store.models.load(old_store.models.find(reference))
        assert full_verdicts(model, kept / "images.zip") == expected_of(kept / f"{name}.sipts.gz")["verdicts"]
    [event] = old_store.events.page()
    assert (event.attack, event.score, old_store.events.image(event.id)[:4]) == ("dots", 7.5, b"\x89PNG")
    for job in old_store.jobs.page():
        assert run(["jobs", "show", str(job.id)]) == 0


def test_unfinished_jobs_find_what_they_would_have(kept, old_store):
    for expected in json.loads((kept / "unfinished.json").read_text()):
        assert len(old_store.work.history(expected["job"])) == expected["stored_generations"]
        assert run(["jobs", "resume", str(expected["job"])]) == 0
        result = old_store.work.result(expected["job"])
        for attack, best in expected["best"].items():
            assert result.best[attack].sequence == best["sequence"]
            assert result.best[attack].fitness == pytest.approx(best["fitness"])
        assert result.report.mean_recall > expected["mean_recall"] - 0.03
