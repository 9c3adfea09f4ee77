import numpy as np
import pytest

import sipts
from sipts.copies.processing import PROCESSING
from sipts.images.processing import resave
from tests.pictures import QUICK, dense, example, photos


def test_images_that_it_was_fitted_on_are_left_out_and_counted():
    clean, attacks, result = example()
    report = sipts.evaluate(result.model, clean, attacks)
    assert (report.clean_images, report.fpr_interval) == (result.report.clean_images, result.report.fpr_interval)
    tested = report.clean_images + sum(figures.images for figures in report.attacks.values())
    assert report.fitted_images_left_out == len(clean) + sum(map(len, attacks.values())) - tested > 0


def test_a_headline_does_not_hide_what_jpeg_does():
    result = sipts.search(photos(400), {"faint": dense(photos(300, 1), strength=2)}, **QUICK)
    assert list(result.report.processing) == PROCESSING.names()
    saved = np.array([resave(image, 75) for image in dense(photos(300, 2), 2, 2)])
    assert result.report.processing["jpeg"].recall["faint"] == pytest.approx(
        result.model.predict(saved).mean(), abs=0.15
    )
    assert result.report.processing["jpeg"].recall["faint"] < 0.5 < result.report.mean_recall


def test_recall_is_given_at_the_rates_that_the_clean_images_can_measure():
    report = sipts.evaluate(example()[2].model, photos(50, 5), {"faint": dense(photos(50, 6), strength=1)})
    assert list(report.attacks["faint"].recall_at) == ["5%", "10%"]


def test_coverage_follows_the_threshold_and_what_covers_nothing_is_not_published(store):
    model = example()[2].model
    deaf = model.changed(threshold=1e6, test=None, validation=None)
    assert (model.uncovered, deaf.uncovered) == ((), model.attacks)
    with pytest.raises(sipts.SiptsError, match="covers no attack: its best recall is 0%"):
        store.models.publish("deaf", deaf)


def test_a_heat_map_shows_where_a_patch_lies():
    def patched(images, top, left):
        images[:, top : top + 16, left : left + 16] = np.random.default_rng(0).integers(
            256, size=(len(images), 16, 16, 3)
        )
        return images

    clean, others = (photos(80, seed, 48, 48) for seed in (0, 1))
    model = sipts.search(clean, {"patch": patched(others, 8, 20)}, population=4, generations=1, copies=3).model
    heat = model.heat_map(patched(photos(1, 2, 48, 48), 32, 0))
    assert heat.shape == (48, 48)
    assert heat[32:, :16].min() > max(model.threshold, heat[:16].max(), heat[:, 32:].max())
