import numpy as np
import pytest

from sipts.detector.drift import RECENT, PassedScores


def drift(model, usual, recent):
    passed = PassedScores(model.changed(clean_scores=usual.tolist(), threshold=2))
    for score in recent[recent <= 2].tolist():
        passed.add(score)
    return passed.drift()


@pytest.mark.parametrize("usual", [20, 200])
def test_like_images_are_not_called_drift(found, usual):
    rng = np.random.default_rng(0)
    assert not any(drift(found.model, rng.normal(size=usual), rng.normal(size=n)).notable for n in [120, 1000] * 20)


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_shift_either_way_is_seen_and_later_forgotten(found, shift):
    usual, later = (np.random.default_rng(0).normal(size=n) for n in (200, 2 * RECENT))
    assert drift(found.model, usual, later + shift).notable
    assert not drift(found.model, usual, np.r_[later + shift, later]).notable


def test_nothing_is_said_of_repeats_or_without_clean_scores(found):
    scores = np.random.default_rng(0).normal(size=200)
    assert drift(found.model, scores, np.full(500, -9.0)) is None
    assert drift(found.model, scores[:0], scores) is None
