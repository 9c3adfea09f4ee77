import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts.features import FEATURE_SETS, Features
from sipts.fitness import separation
from sipts.image_roles import ImageRoles, Role
from sipts.rules import Training, moments
from sipts.rules.linear import LinearRule
from sipts.settings import Settings
from sipts.tuning import SURE

LAYOUT = FEATURE_SETS["texture"].layout(1)


def whole(rows):
    return Features(rows, np.ones(len(rows), int))


def training(parts, **options):
    """From each role's features and folds."""
    rows, folds = (np.concatenate(part) for part in zip(*parts.values(), strict=True))
    role_of = np.repeat(range(len(parts)), [len(part[0]) for part in parts.values()])
    images = ImageRoles(("attack",), tuple(parts), role_of, folds, np.arange(len(rows)))
    return Training(images, whole(rows), LAYOUT, Settings.of(**options))


def features(count, seed, shift=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(0, 300, (count, LAYOUT.size))
    rows[:, 0] += shift
    return rows.astype(np.int16), rng.integers(5, size=count).astype(np.uint8)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 200))
def test_moments_of_shards_add_up_exactly(cut):
    rows, folds = features(200, 0, shift=20_000)
    whole = moments.pack(rows, folds)
    assert np.array_equal(moments.pack(rows[:cut], folds[:cut]) + moments.pack(rows[cut:], folds[cut:]), whole)
    ones = np.c_[np.ones(200, int), rows][folds == 2]
    assert np.array_equal(moments.unpack(whole)[2], ones.T @ ones)


@pytest.mark.parametrize("apart", [0, 3])
def test_fitness_is_the_true_separation_and_not_the_fitted_one(apart):
    """With 51 features and 150 examples, the separation within the sample is near 0.7 when there is none."""
    clean, attacked = moments.pack(*features(1000, 1)), moments.pack(*features(150, 2, 300 * apart))
    assert separation.measure(LAYOUT, [clean], [attacked])[0]["d_prime"] == pytest.approx(apart, abs=0.3)


def test_an_image_never_meets_a_rule_that_its_fold_trained():
    everything = training({Role(): features(300, 3), Role("attack"): features(100, 4, 600)})
    rule, scores = LinearRule.fit_and_validate(everything)
    held = everything.images.folds == 0
    alone, unseen = LinearRule.fit_and_validate(everything.only(~held))[0], everything.features.only(held)
    assert np.corrcoef(scores[held, 0], alone.score(unseen)[:, 0])[0, 1] > 1 - 1e-6
    assert np.corrcoef(scores[held, 0], rule.score(unseen)[:, 0])[0, 1] < 0.999


def test_an_image_far_beyond_the_harmless_ones_is_suspect_whichever_way_the_rule_points():
    clean = features(300, 3)
    rule, _ = LinearRule.fit_and_validate(training({Role(): clean, Role("attack"): features(100, 4, -2000)}))
    assert rule.score(whole(clean[0])).max() < 0 < rule.score(whole(clean[0] + np.int16(1500))).min()


@pytest.mark.parametrize(("fpr", "caught"), [(0.01, 0.3), (0.001, 0.05)])
def test_a_disguise_is_caught_as_far_as_the_budget_for_its_harmless_copies_allows(fpr, caught):
    """Processing moves one feature far. An attack moves another, by 8 standard deviations, or by 2 in disguise."""
    copies = {Role(None, "jpeg"): features(3000, 2), Role("attack", "jpeg"): features(1000, 3, 600)}
    for rows, _ in copies.values():
        rows[:, 1] += 3000
    everything = training({Role(): features(3000, 0), Role("attack"): features(500, 1, 2400), **copies}, fpr=fpr)
    _, scores = LinearRule.fit_and_validate(everything)
    assert (scores[everything.images.copies()["jpeg"]] > SURE).mean() <= 2 * fpr
    assert (scores[everything.images.copies("attack")["jpeg"]] > SURE).mean() > caught
