import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from sipts import metrics
from sipts.assembly import thresholds
from sipts.tuning import SURE


@pytest.mark.parametrize(("images", "sets"), [(99, 1), (150, 1), (400, 8)])
def test_the_budget_bounds_the_expected_rate_of_the_whole_draw(images, sets):
    """Each set's scores are uniform, so a threshold t flags 1 − t of new images."""
    rng = np.random.default_rng(0)
    rate = np.mean([1 - metrics.within_budget(rng.random((sets, images)), 0.01) for _ in range(3000)])
    assert 0.006 < rate < 0.0105


def test_with_too_few_images_the_highest_score_is_the_threshold():
    assert metrics.within_budget(np.arange(30.0)[None], 0.01) == 29


def test_separate_classes_put_the_threshold_in_the_gap():
    clean, attacked = np.linspace(-9, -4, 500)[None], np.linspace(6, 30, 100)[None]
    assert thresholds.for_budget(clean, [], [attacked], 0.01) == 1
    assert thresholds.for_best_f1(clean, [attacked]) == pytest.approx(1, abs=0.1)


def test_processed_copies_can_raise_the_threshold():
    clean = np.linspace(0, 1, 1000)[None]
    assert thresholds.for_budget(clean, [clean - 1, clean + 1], [], 0.01) == pytest.approx(1.975, abs=0.002)


def test_auc_agrees_with_scikit_learn_on_ties():
    rng = np.random.default_rng(0)
    clean, attacked = rng.integers(5, size=80).astype(float), rng.integers(2, 7, size=50).astype(float)
    assert metrics.auc(clean, attacked) == pytest.approx(roc_auc_score([0] * 80 + [1] * 50, np.r_[clean, attacked]))


def test_known_figures():
    assert metrics.balanced_f1(1, 1) == pytest.approx(2 / 3)
    assert metrics.wilson(0.1, 100) == pytest.approx((0.0552, 0.1744), abs=1e-4)
    assert metrics.recall_at(np.arange(200.0), np.array([196.5, 197, 197.5, 300]), 0.01) == 0.5


def test_the_best_f1_is_never_below_that_of_flagging_everything():
    clean, attacked = np.random.default_rng(0).normal(size=(2, 1, 500))
    threshold = thresholds.for_best_f1(clean, [attacked])
    assert metrics.balanced_f1((attacked > threshold).mean(), (clean > threshold).mean()) > 0.66


def test_a_tolerant_threshold_leaves_the_top_of_a_wide_gap_to_disguises():
    clean, attacked = np.linspace(-9, -1, 500)[None], np.linspace(15, 30, 100)[None]
    assert thresholds.for_budget(clean, [], [attacked], 0.01) == 7
    assert thresholds.for_budget(clean, [clean], [attacked], 0.01) == SURE
