import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sipts
from sipts.detector.voting_teams import Team, Voting
from tests.pictures import QUICK, dense, example, photos


@pytest.fixture
def model():
    return example()[2].model


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 299), min_size=1, max_size=300))
def test_a_score_depends_on_neither_batch_nor_order(chosen):
    model, images = example()[2].model, np.r_[photos(150, 5), dense(photos(150, 6))]
    assert np.array_equal(model.score(images[chosen]), model.score(images)[chosen])


def test_mixed_sizes_are_judged_as_if_alone_and_in_order(model):
    sides = np.random.default_rng(0).choice([18, 20, 23, 90], 600)
    images = [photos(1, seed, height=side)[0] for seed, side in enumerate(sides.tolist())]
    verdicts = model.detect(images)
    assert [verdict.source for verdict in verdicts] == [f"[{n}]" for n in range(len(images))]
    assert [verdict.score for verdict in verdicts] == [model.detect(image)[0].score for image in images]
    assert [verdict.score is None for verdict in verdicts] == (sides == 90).tolist()


def test_a_verdict_is_that_of_the_drawn_set(model):
    images = photos(40, 5)
    every_set = model.scorer.set_scores(images)
    for n, verdict in enumerate(model.detect(images)):
        assert verdict.score == every_set[model.scorer.set_names.index(verdict.members), n]
        assert verdict.adversarial == (verdict.score > model.threshold)


def test_a_sets_score_is_the_highest_mean_of_its_voters():
    logits = np.float32([[[1], [8]], [[3], [-2]], [[9], [4]]])
    teams = [Team(catches=["a"], attack=0, voters=[0, 1]), Team(catches=["b"], attack=1, voters=[1, 2], offset=0.5)]
    assert Voting.of(teams, 3).scores(logits, np.array([[0, 1], [0, 2]])).tolist() == [[2], [4.5]]


def test_the_draw_is_even_and_follows_the_key_the_secret_and_every_pixel(model, monkeypatch):
    images = photos(2000, 5)
    draws = model.scorer.draw(images)
    assert np.bincount(draws).min() > 0.5 * len(images) / len(model.sets)
    assert np.array_equal(model.changed().scorer.draw(images), draws)
    assert (model.changed(key="1" * 64).scorer.draw(images) != draws).mean() > 0.4
    monkeypatch.setenv("SIPTS_SECRET", "another")
    assert (model.changed().scorer.draw(images) != draws).mean() > 0.4
    images[:, -1, -1, -1] ^= 1
    assert (model.scorer.draw(images) != draws).mean() > 0.4


def test_an_image_of_another_size_gets_an_error_and_the_rest_are_judged(model):
    images = [photos(1)[0], photos(1, height=90, width=70)[0], photos(1, height=22)[0]]
    first, odd, last = model.detect(images)
    assert (odd.adversarial, odd.score) == (None, None)
    assert "70×90" in odd.as_json()["error"]
    assert None not in (first.adversarial, last.adversarial)
    with pytest.raises(sipts.SiptsError, match=r"\[1\]: its size"):
        model.predict(images)


def test_a_grey_sipts_takes_grey_saved_as_colour_but_not_colour():
    grey = photos(100, channels=1)
    model = sipts.search(grey, {"dense": dense(photos(60, 1, channels=1))}, **QUICK).model
    verdicts = model.detect(np.r_[grey[:2].repeat(3, -1), photos(1), grey[2:3].repeat(3, -1)])
    scores = model.score(grey[:3]).tolist()
    assert [verdict.score for verdict in verdicts] == [*scores[:2], None, scores[2]]
    assert "in colour" in verdicts[2].error


def test_a_used_sipts_can_be_copied_and_compared(model):
    images, loaded = photos(20), sipts.Sipts.from_bytes(model.to_bytes())
    scores = model.score(images), loaded.score(images), copy.deepcopy(model).score(images)
    assert np.ptp(scores, axis=0).max() == 0
    assert model == loaded != model.changed(threshold=99.0)


def test_printing_a_sipts_gives_a_line_and_not_its_key(model):
    for text in (str(model), repr(model), repr(sipts.Guard(len, model))):
        assert "sparse" in text
        assert len(text) < 300
        assert model.key not in text


@pytest.mark.parametrize("count", [1, 4])
def test_a_generator_may_refill_one_buffer(model, count):
    images = photos(12, 5)

    def refilled():
        buffer = np.empty_like(images[:count])
        for start in range(0, len(images), count):
            buffer[:] = images[start : start + count]
            yield buffer

    assert np.array_equal(model.score(refilled()), model.score(images))
