import json
import zipfile

import numpy as np
import pytest

from sipts.attacks.classifier import logits, to_floats
from sipts.errors import SiptsError
from sipts.images.read import read
from sipts.kernels import to_planes
from sipts.redteam.assess import assess
from sipts.redteam.attackers import ATTACKERS, POOL, Attacker, one_member
from sipts.redteam.best_images import BestImages
from sipts.redteam.gradient_descent import ROUND, attack
from sipts.redteam.guarded_classifier import GuardedClassifier
from sipts.redteam.perturbation_styles import STYLES
from sipts.redteam.retries import chances_with_retries
from tests.attacks import tiny

UNAWARE = Attacker("unaware", one_member, lambda directions: directions.fool.sign())


@pytest.fixture
def run(detector, clean):
    def run(model=detector, images=clean, **options):
        options = {"limit": 12, "steps": ROUND, "budgets": [8, 16], "attackers": [POOL]} | options
        return assess(model, tiny.classifier(), images, **options)

    return run


def test_every_attacker_defeats_a_known_member_that_stops_an_unaware_attack(detector, run):
    report = run(one_member(detector), attackers=[UNAWARE, *ATTACKERS], budgets=[8, 16, 32], steps=2 * ROUND)
    rates = {name: result.at(32, "5%").rate for name, result in report.attackers.items()}
    assert rates.pop("unaware") < 0.3
    assert min(rates.values()) > 0.9


def test_more_steps_and_budgets_never_look_weaker(run):
    short, long = run(budgets=[8, 12]).best, run(budgets=[8, 12, 24], steps=2 * ROUND).best
    assert short.at(12).rate > 0
    assert all(long.at(s.budget, s.level).rate >= s.rate for s in short.success if not s.retries)
    rates = np.reshape([s.rate for s in long.success], (3, 4, 4))
    assert (np.diff(rates, axis=0) >= 0).all()
    assert (np.diff(rates, axis=2) >= -1e-12).all()


def test_thresholds_keep_to_their_false_positive_rates_and_the_key_changes_nothing(detector, run):
    report = run(limit=4, budgets=[16])
    for level, rate in zip(report.levels[1:], [0.01, 0.05, 0.5], strict=True):
        assert rate - 2 / report.clean_images <= level.fpr <= rate
    assert run(detector.changed(key="1" * 64), limit=4, budgets=[16]) == report


def test_saved_images_fool_the_classifier_and_pass_most_draws(detector, run, tmp_path):
    out = tmp_path / "evasive.zip"
    report = run(out=out)
    pixels = np.concatenate([batch.pixels for batch in read(out)])
    classes = [int(source.split("/")[-2][-1]) for batch in read(out) for source in batch.sources]
    assert len(pixels) == report.best.evasive == len(json.loads(zipfile.ZipFile(out).read("originals.json")))
    assert (logits(tiny.classifier(), to_floats(pixels)).argmax(1) != classes).all()
    assert np.mean([detector.changed(key=f"{key:064}").predict(pixels) for key in range(20)]) <= 0.5


def test_no_style_leaves_the_budget(detector, clean):
    pixels, labels = tiny.images(3, seed=6)
    offered = []

    class Watched(BestImages):
        def offer(self, budget, rows, images, prepared):
            offered.append(np.abs(images.astype(int) - self.clean[rows]).max())

    guarded = GuardedClassifier.with_thresholds_from(clean, detector, tiny.classifier(), 3)
    attack(POOL, Watched(guarded, to_planes(pixels), labels, 1), [16], ROUND * (len(STYLES) + 1), seed=0)
    assert max(offered) == 16


def test_retries_buy_new_draws(detector, clean):
    planes = to_planes(tiny.images(1, seed=6)[0])
    scores = np.sort(detector.scorer.set_scores(tiny.images(1, seed=6)[0])[:, 0])
    assert len(scores) > 1
    torn = detector.changed(threshold=float(scores[:2].mean()))
    wrong_class = 1
    guarded = GuardedClassifier.with_thresholds_from(clean, torn, tiny.classifier(), 3)
    chances = chances_with_retries(guarded, planes[0], planes[0], wrong_class, threshold=0)
    assert chances[0] == pytest.approx(1 / len(scores))
    assert chances[-1] > 0.99


def test_nothing_is_written_if_nothing_gets_through(run, tmp_path):
    report = run(budgets=[1], limit=2, out=tmp_path / "evasive.zip")
    assert (report.best.evasive, report.best.median_rms) == (0, None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"limit": 0}, "limit"), ({"steps": 0}, "steps"), ({"seed": -1}, "seed"), ({"budgets": [256]}, "grey levels")],
)
def test_bad_options_are_refused(run, options, message):
    with pytest.raises(SiptsError, match=message):
        run(**options)


def test_bad_images_and_outputs_are_refused(run, clean, tmp_path):
    pixels, labels = tiny.images(6)
    with pytest.raises(SiptsError, match="already wrong"):
        run(images=tiny.write_folder(tmp_path / "shifted", pixels, (labels + 1) % 3))
    with pytest.raises(SiptsError, match="outside the clean images"):
        run(out=clean / "evasive.zip")
    with pytest.raises(SiptsError, match="folder that exists"):
        run(out=tmp_path / "missing" / "evasive.zip")
