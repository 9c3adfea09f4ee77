import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts.methods import moments, residual, texture
from sipts.methods.calibration import SURE
from sipts.methods.sample import Sample
from sipts.settings import Settings


def features(count, seed, shift=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(0, 300, (count, texture.count(1)))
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
    assert residual.measure([clean], [attacked])[0]["d_prime"] == pytest.approx(apart, abs=0.3)


def test_an_image_never_meets_a_rule_that_its_fold_trained():
    rows, folds = (np.concatenate(part) for part in zip(features(300, 3), features(100, 4, 600), strict=True))
    sample = Sample(1, np.repeat([0, 1], [300, 100]), folds, np.arange(400))
    rule, scores = residual.fit(sample, rows, Settings.of())
    held = folds == 0
    alone, _ = residual.fit(sample.only(~held), rows[~held], Settings.of())
    assert np.corrcoef(scores[held, 0], alone.score(rows[held])[:, 0])[0, 1] > 1 - 1e-6
    assert np.corrcoef(scores[held, 0], rule.score(rows[held])[:, 0])[0, 1] < 0.999


def test_an_image_far_beyond_the_harmless_ones_is_suspect_whichever_way_the_rule_points():
    rows, folds = (np.concatenate(part) for part in zip(features(300, 3), features(100, 4, -2000), strict=True))
    rule, _ = residual.fit(Sample(1, np.repeat([0, 1], [300, 100]), folds, np.arange(400)), rows, Settings.of())
    assert rule.score(rows[:300]).max() < 0 < rule.score(rows[:300] + np.int16(1500)).min()


@pytest.mark.parametrize(("fpr", "caught"), [(0.01, 0.3), (0.001, 0.05)])
def test_a_disguise_is_caught_as_far_as_the_budget_for_its_harmless_copies_allows(fpr, caught):
    """Processing moves one feature far. An attack moves another, by 8 standard deviations, or by 2 in disguise."""
    parts = [features(3000, 0), features(500, 1, 2400), features(9000, 2), features(2000, 3, 600)]
    rows, folds = (np.concatenate(part) for part in zip(*parts, strict=True))
    counts = [len(part[0]) for part in parts]
    sample = Sample(1, np.repeat(range(4), counts), folds, np.concatenate([np.arange(count) for count in counts]))
    rows[sample.sets > 1, 1] += 3000
    _, scores = residual.fit(sample, rows, Settings.of(fpr=fpr))
    assert (scores[sample.kinds[0]] > SURE).mean() <= 2 * fpr
    assert (scores[sample.disguises(0)[0]] > SURE).mean() > caught
