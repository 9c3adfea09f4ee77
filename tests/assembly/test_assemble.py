import itertools

import numpy as np
import pytest

import sipts
from sipts.assembly.selection import PoolChoices, select
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.images.dataset import make_dataset
from sipts.images.processing import brighten, resave, rescale
from sipts.images.split import FOLDS
from tests.pictures import QUICK, SHORT, dense, example, faint, photos, sparse

CANDIDATES = ["predict:4", "predict_wide:3", "predict_channel", "median", "desalt", "soften", "nothing"]


@pytest.fixture(scope="module")
def assemble():
    blobs, settings = {}, sipts.Settings.of(strict=True)
    attacks = {"dense": dense(photos(150, 1)), "same": dense(photos(150, 2)), "sparse": sparse(photos(150, 3))}
    datasets = {name: make_dataset(images, blobs) for name, images in attacks.items()}
    plan = make_plan(make_dataset(photos(300), blobs), datasets, settings, blobs)
    with thread_runner(blobs) as run:
        stages = JobStages(plan, settings, blobs, run)
        fitted = stages.fit(CANDIDATES)
        yield lambda **choices: stages.assemble(fitted, PoolChoices(**choices))


def pool(model):
    return {member.sequence for member in model.members}


def test_every_set_covers_every_attack_and_there_is_a_draw(assemble):
    model = assemble()
    assert len(model.sets) > 1
    assert all(
        {a for m in chosen for a in model.covered_by(model.members[m].name)} >= set(model.attacks)
        for chosen in model.sets
    )
    assert all(model.covered_by(member.name) for member in model.members)
    assert model.test is None


def test_counts_the_covering_sets(assemble):
    model = assemble(pin=CANDIDATES, set_size=2)
    pairs = itertools.combinations(range(len(model.members)), 2)
    assert model.covering_sets == sum(all({*pair} & {*team.voters} for team in model.teams) for pair in pairs)


def test_attacks_that_cannot_be_told_apart_are_one_family(assemble):
    model = assemble()
    assert model.families == (("dense", "same"), ("sparse",))
    assert model.detect(dense(photos(1, 9)))[0].family == ("dense", "same")


def test_pins_and_exclusions_hold(assemble):
    unwanted = sorted(pool(assemble()) - {"nothing"})[:2]
    model = assemble(pin=["Nothing"], exclude=unwanted)
    assert "nothing" in pool(model)
    assert not pool(model) & set(unwanted)


def test_an_attack_that_the_pool_misses_is_reported(assemble):
    assert set(assemble(exclude=CANDIDATES[:-1]).uncovered) == {"dense", "same", "sparse"}
    assert assemble().uncovered == ()


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"pin": ["blur"]}, "not among"),
        ({"pin": ["median"], "exclude": ["median"]}, "both pinned and excluded"),
        ({"exclude": CANDIDATES}, "nothing to assemble"),
        ({"set_size": 40}, "No set of 40"),
        ({"set_size": -1}, "No set of -1"),
    ],
)
def test_impossible_wishes_are_named(assemble, choices, cause):
    with pytest.raises(sipts.SiptsError, match=cause):
        assemble(**choices)


def test_the_budget_holds_on_new_images_where_the_classes_overlap():
    fresh = photos(2000, 99)
    rates = [
        sipts.search(photos(300, seed), {"faint": faint(photos(100, 50 + seed))}, fpr=0.05, strict=True, **QUICK)
        .model.predict(fresh)
        .mean()
        for seed in range(8)
    ]
    assert 0.02 < np.mean(rates) < 0.06


def test_the_default_lets_processing_pass_that_a_strict_sipts_flags():
    inputs = photos(400), {"faint": faint(photos(200, 1))}
    tolerant, strict = (sipts.search(*inputs, strict=strict, **QUICK).model for strict in (False, True))
    for change in (lambda image: resave(image, 85), lambda image: brighten(image, 1.2)):
        images = np.array(list(map(change, photos(300, 7))))
        assert tolerant.predict(images).mean() < 0.06 < 0.2 < strict.predict(images).mean()


def test_recalibration_keeps_the_members_and_meets_the_budget_on_the_new_kind_of_image():
    model = example()[2].model
    noisier, later = (dense(photos(600, seed), seed, 3) for seed in (11, 12))
    recalibrated = sipts.recalibrate(model, noisier, fpr=0.05)
    assert recalibrated.predict(later).mean() < 0.08 < 0.5 < model.predict(later).mean()
    assert np.array_equal(recalibrated.score(later), model.score(later))
    assert (recalibrated.test, recalibrated.budget.clean_images) == (None, 600)


@pytest.mark.parametrize("settings", [SHORT, QUICK | {"processing": ["jpeg", "resize"]}], ids=["networks", "linear"])
def test_processing_does_not_hide_most_of_a_strong_attack(settings):
    model = sipts.search(photos(400), {"dense": dense(photos(200, 1), strength=12)}, **settings).model
    for change in (lambda image: resave(image, 85), lambda image: rescale(image, 0.75)):
        assert model.predict(np.array(list(map(change, dense(photos(100, 7), 7, 12))))).mean() > 0.5


def test_one_kind_of_harmless_copy_is_never_taken_for_another_kind_of_disguise():
    """On a black background a JPEG's ringing is more like a resized attack than like a resized clean image."""

    def on_black(count, seed):
        images = photos(count, seed, channels=1)
        return np.where(images > 130, images, 0).astype(np.uint8)

    result = sipts.search(on_black(400, 0), {"dense": dense(on_black(200, 1), strength=8)}, **QUICK)
    assert result.report.mean_recall > 0.95


def test_the_nested_folds_keep_the_set_size(assemble, monkeypatch):
    sizes = []

    def watched(*arguments, **options):
        selection = select(*arguments, **options)
        sizes.append(selection.sets.shape[1])
        return selection

    monkeypatch.setattr("sipts.assembly.assemble.select", watched)
    assemble(set_size=3)
    assert sizes == [3] * (1 + FOLDS)
