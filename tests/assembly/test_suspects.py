"""Attacked images among the clean ones."""

import numpy as np
import pytest

import sipts
from sipts.assembly.recalibrate import recalibration
from tests.pictures import QUICK, dense, photos

POISONED = range(0, 800, 40)


def attacked(count, seed):
    return dense(photos(count, seed), seed, 2)


def poisoned(seed):
    images = photos(800, seed)
    images[POISONED] = attacked(len(POISONED), seed + 1)
    return images


def searched(clean, **settings):
    return sipts.search(clean, {"dense": attacked(200, 5)}, strict=True, **QUICK | settings)


@pytest.fixture(scope="module")
def honest():
    return searched(photos(800))


def test_a_search_names_them_and_what_they_cost(honest, caplog):
    result = searched(poisoned(0))
    assert len({f"[{n}]" for n in POISONED} & set(result.suspects.sources)) >= 0.8 * len(POISONED)
    assert result.report.mean_recall < 0.8 < result.suspects.recall_without
    assert "look attacked" in caplog.text
    assert honest.suspects is None


def test_one_option_leaves_them_out():
    result = searched(poisoned(0), drop_suspects=True)
    assert result.report.mean_recall > 0.95
    assert (result.suspects.dropped, result.model.budget.dropped > 0) == (True, True)
    assert result.model.predict(photos(1000, 9)).mean() < 0.03


def test_recalibration_reports_recall_at_its_threshold_and_can_leave_them_out(honest):
    kept, dropped = (recalibration(honest.model, poisoned(20), drop_suspects=drop) for drop in (False, True))
    assert set(kept.suspects.sources) <= {f"[{n}]" for n in POISONED}
    for model in kept.model, dropped.model:
        assert model.recall["dense"] == pytest.approx(model.predict(attacked(500, 30)).mean(), abs=0.15)
    assert kept.model.recall["dense"] < 0.8 < dropped.model.recall["dense"]


def test_recalibration_leaves_out_repeats_and_fitted_images(honest):
    fresh = photos(150, 40)
    done = recalibration(honest.model, np.r_[fresh, fresh, photos(800)])
    assert done.model.budget.clean_images == 150 + honest.report.clean_images == 1100 - done.left_out
