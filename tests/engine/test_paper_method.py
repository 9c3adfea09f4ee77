import numpy as np
import pytest
from hypothesis import given, settings

import sipts
from sipts.features.histogram import each_image, whole_block
from sipts.filters.linear import blur
from sipts.fitness import histogram_distances as paper
from sipts.rules.histogram_decisions import UNIT, Nearest, Neighbours, Range
from tests.pictures import SHORT, dense, photos, planes

CLOCKWISE = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(planes(channels=(1,)))
def test_histograms_match_numpy(images):
    difference = np.abs(images.astype(int) - blur(images))[:, 0]
    centre = difference[:, 1:-1, 1:-1]
    rows, columns = centre.shape[1:]
    patterns = sum((difference[:, y:, x:][:, :rows, :columns] >= centre) << bit for bit, (y, x) in enumerate(CLOCKWISE))
    expected = [np.bincount(values.ravel(), minlength=256) for values in (difference, patterns)]
    assert np.array_equal(whole_block(images, blur(images)), expected)
    assert np.array_equal(each_image(images, blur(images))[-1], np.bincount(difference[-1].ravel(), minlength=256))


def spikes(*levels):
    """Histograms with everything at one level."""
    return np.eye(256, dtype=np.int32)[list(levels)] * UNIT


def test_measures_of_two_known_histograms():
    (measures,) = paper.measure(None, [spikes(10, 0)], [spikes(12, 0)])
    raw = {name: 0.5 / (1 - value) - 1 for name, value in measures.items()}
    assert raw["average"] == pytest.approx(4, rel=1e-3)
    assert raw["euclidean"] == pytest.approx(2**0.5)
    assert raw["cross_entropy"] == pytest.approx(np.log(1e9), rel=1e-3)
    assert raw["density"] == pytest.approx(4 / 2, rel=0.01)
    assert raw["loss"] == pytest.approx(1 / (256 * np.log(1e9)), rel=1e-3)
    assert raw["lbp"] == 0


def test_sets_that_differ_are_fitter_than_sets_that_do_not():
    same, near, far = paper.measure(None, [spikes(0, 0)], [spikes(0, 0), spikes(0, 0) * 9 + spikes(1, 0), spikes(9, 9)])
    assert paper.fitness("", same, None) < paper.fitness("", near, None) < paper.fitness("", far, None)


def test_a_measure_is_weighted_by_its_value_over_the_others():
    measures = {"a": 0.5, "b": 0.25, "c": 0.25}
    assert paper.fitness("", measures, None) == pytest.approx(0.5 * 1 + 2 * 0.25 / 3)
    assert paper.fitness("", measures, {"b": 1.0}) == 0.25


def test_the_three_rules():
    clean, attacked = spikes(1, 2, 3, 2), spikes(8, 12, 8, 12)
    assert Range.fit(clean, attacked).score(spikes(10, 12, 2)) == pytest.approx([0, -1, -4], abs=0.01)
    assert np.sign(Nearest.fit(clean, attacked).score(spikes(8, 2))).tolist() == [1, -1]
    assert Neighbours.fit(clean, attacked).score(spikes(12, 2)).tolist() == [1, 0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": 2},
        {"fitness": "accuracy"},
        {"fitness": "lbp"},
        {"rule": "range"},
        {"rule": "knn"},
        {"rule": "nearest"},
    ],
    ids=str,
)
def test_every_variant_finds_a_plain_attack_and_survives_its_file(options):
    attacked = dense(photos(100, 1), strength=20)
    chosen = SHORT | {"fitness": "euclidean", "start_with": ["adaptive_smoothing"]} | options
    result = sipts.search(photos(200), {"noise": attacked}, method="paper", best_f1=True, **chosen)
    assert result.report.attacks["noise"].f1 > 0.9
    assert np.array_equal(sipts.Sipts.from_bytes(result.model.to_bytes()).score(attacked), result.model.score(attacked))
