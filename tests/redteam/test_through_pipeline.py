"""Originals are perturbed at their own size, and judged through the real resize and crop."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sipts
from sipts.attacks.classifier import StandardClassifier, logits, to_floats
from sipts.attacks.resampling import covered_by, to_original
from sipts.errors import SiptsError
from sipts.images.batch import digest
from sipts.images.preparing import prepare
from sipts.images.recorded_pipelines import recorded_pipeline
from sipts.kernels import to_planes
from sipts.pipeline import Pipeline
from sipts.redteam.assess import assess
from sipts.redteam.attackers import POOL, Attacker, one_member
from sipts.redteam.gradient_descent import ROUND
from sipts.redteam.guarded_classifier import GuardedClassifier
from sipts.redteam.retries import chances_with_retries
from sipts_cli.main import run as run_command
from tests.attacks import tiny
from tests.pictures import dense

PIPELINE = Pipeline(resize=13, crop=12)
SIZES = (26, 26), (39, 42)
EFFORT = {"limit": 8, "steps": ROUND, "budgets": [24], "attackers": [POOL]}


def originals(count, seed):
    pixels, labels = tiny.images(count, seed)
    return [dense(image, n, strength=3) for n, image in enumerate(tiny.enlarged(pixels, SIZES))], labels


def prepared(images):
    return np.stack([prepare(PIPELINE, image) for image in images])


@pytest.fixture(scope="module")
def model():
    attacked = dense(prepared(originals(200, 3)[0]), strength=5)
    found = sipts.search(prepared(originals(200, 2)[0]), {"signs": attacked}, population=8, generations=1, strict=True)
    return found.model.changed(pipeline=PIPELINE)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return tiny.write_folder(tmp_path_factory.mktemp("photos"), *originals(60, 4))


def test_saved_originals_keep_their_size_and_budget_and_beat_the_real_pipeline(model, photos, tmp_path):
    out, clean = tmp_path / "evasive.zip", {digest(image): image for image in originals(60, 4)[0]}
    unaware = Attacker("unaware", one_member, lambda directions: directions.fool.sign())
    report = assess(model, tiny.classifier(), photos, out=out, **EFFORT)
    blind = assess(model, tiny.classifier(), photos, **EFFORT | {"attackers": [unaware]})
    assert report.best.at(24).rate > 0.7 > 0.4 > blind.best.at(24).rate
    assert (report.pipeline, report.pipeline_of, recorded_pipeline(out)) == (PIPELINE, "sipts", PIPELINE)
    saved = tiny.contents(out)
    assert {image.shape[:2] for image, _ in saved.values()} == set(SIZES)
    for name, (image, original) in saved.items():
        assert np.abs(image.astype(int) - clean[original]).max() <= 24
        assert logits(tiny.classifier(), to_floats(prepared([image]))).argmax() != int(name[0])
        assert (model.scorer.set_scores(prepared([image])) <= model.threshold).mean() >= 0.5


def test_prepared_images_skip_the_pipeline(model, clean, tmp_path):
    out = tmp_path / "evasive.zip"
    report = assess(model, tiny.classifier(), clean, prepared=True, out=out, **EFFORT)
    assert report == assess(model.changed(pipeline=None), tiny.classifier(), clean, **EFFORT)
    assert report.pipeline is recorded_pipeline(out) is None


def test_the_classifiers_pipeline_serves_a_sipts_with_none_where_the_images_need_it(model, photos, clean):
    def run(model, images, pipeline=PIPELINE):
        return assess(model, StandardClassifier(tiny.classifier(), pipeline=pipeline), images, **EFFORT | {"limit": 2})

    bare, own = model.changed(pipeline=None), run(model, photos, Pipeline(resize=(12, 12)))
    assert run(bare, photos) == own.model_copy(update={"pipeline_of": "classifier"})
    assert run(bare, clean).pipeline is None
    with pytest.raises(SiptsError, match=r"no pipeline.*200×200"):
        run(bare, photos, Pipeline(crop=200))


@pytest.mark.parametrize(("pipeline", "helps"), [(PIPELINE, True), (Pipeline(resize=1, crop=12), False)])
def test_a_retry_counts_only_if_it_changes_what_is_seen(model, pipeline, helps, monkeypatch):
    """The second pipeline leaves three values, and pads them."""
    guarded = GuardedClassifier(model.changed(pipeline=pipeline), tiny.classifier(), 3, ())
    monkeypatch.setattr(GuardedClassifier, "wrong_class_lead", lambda self, images, labels: labels + 1)
    monkeypatch.setattr(GuardedClassifier, "chances_to_pass", lambda self, images: np.full((1, len(images)), 0.01))
    (image,) = to_planes(originals(1, 5)[0][0][None])
    draws = np.log(1 - chances_with_retries(guarded, image, image, 0, 0)) / np.log(0.99)
    assert draws[0] == pytest.approx(1)
    assert 30 < draws[-1] < 101.01 if helps else draws[-1] < 4.01


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 40)] * 2), st.integers(1, 20), st.integers(1, 20), st.data())
def test_a_prepared_pixel_covers_what_it_is_stretched_over(size, resize, crop, data):
    pipeline, place = Pipeline(resize=resize, crop=crop), data.draw(st.tuples(*[st.integers(0, crop - 1)] * 2))
    impulse, covered = torch.zeros(crop, crop), np.zeros(size, bool)
    impulse[place], covered[covered_by(pipeline, size, place)] = 1, True
    assert np.array_equal(to_original(pipeline, size)(impulse) > 1e-9, covered)


def test_the_command_takes_several_sources_and_the_classifiers_options(model, photos, tmp_path, capsys):
    model.save(tmp_path / "my.sipts")
    more = tiny.write_folder(tmp_path / "more", *originals(6, 9))
    line = f"redteam {tmp_path}/my.sipts --classifier tests.attacks.tiny:classifier --clean {photos} --clean {more}"
    line += " --limit 6 --steps 1 --budget 24 --attacker pool --device auto"
    assert run_command(f"{line} --json".split()) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["clean_images"], report["images"], report["pipeline"]["crop"]) == (66, 6, 12)
    assert run_command(f"{line} --mean 0.5 --std 1e9".split()) == 0  # This classifier gives one class to all.
    printed = capsys.readouterr().out
    assert "--resize 13 --crop 12" in printed
    assert "6 images" not in printed
    assert run_command(f"{line} --prepared".split()) == run_command(f"{line} --out {more}/out.zip".split()) == 2
