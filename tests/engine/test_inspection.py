import numpy as np
import pytest

from sipts import Settings
from sipts.engine.inspection import differences, example, explain, filter_steps, inspect
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.images.batch import Batch, digest
from sipts.images.dataset import make_dataset
from tests import pictures


def test_stages_add_one_filter_at_a_time():
    image = pictures.dense(pictures.photos(1))[0]
    first, second, third = filter_steps("texture", "median > blur", image)
    assert np.array_equal(first, image)
    assert np.array_equal(filter_steps("texture", "blur", second)[-1], third)
    assert filter_steps("histogram", "blur", image)[0].shape == (20, 20, 1)


def test_differences_share_one_gain():
    flat = np.full((4, 4, 1), 100, np.uint8)
    (faint, strong), gain = differences([[flat, flat + 1], [flat, flat - 5]])
    assert (gain, faint.max(), strong.min()) == (51, 51, 255)


@pytest.mark.parametrize("best_f1", [False, True])
def test_an_inspection_matches_the_members_own_figures(best_f1):
    clean, blobs, settings = pictures.photos(300), {}, Settings.of(best_f1=best_f1, strict=True)
    attacked = pictures.faint(clean[::-2])
    linked = Batch(attacked, [""] * len(attacked), originals=[digest(image) for image in clean[::-2]])
    plan = make_plan(make_dataset(clean, blobs), {"faint": make_dataset(linked, blobs)}, settings, blobs)
    with thread_runner(blobs, 1) as run:
        fitted = JobStages(plan, settings, blobs, run).fit(["blur", "median"])
    seen, figures = inspect(fitted, settings, "median", "faint"), fitted.members[1].validation["faint"]
    assert (seen.best_f1, seen.auc) == (figures.f1, figures.auc)
    assert (seen.roc()[0], seen.roc()[-1]) == ((1, 1), (0, 0))
    assert [sum(shares) for shares in seen.histograms()[1]] == pytest.approx([1, 1])

    positions, scores = zip(*seen.misses, strict=True)
    test = plan.roles(blobs, plan.test)
    assert list(scores) == sorted(scores)
    assert max(scores) <= seen.threshold
    assert not set(positions) & set(test.positions[test.as_given("faint")])

    pair = example(blobs, plan, "faint", 1000)
    assert pair.related
    assert np.abs(pair.clean.astype(int) - pair.attacked).max() <= 1


def test_the_highest_team_gives_the_score():
    _, attacks, result = pictures.example()
    why = explain(result.model, Batch(attacks["dense"][:1], ["one"]))
    assert why.teams[0].score == why.verdict.score > why.teams[-1].score
    assert {name for team in why.teams for name in team.voters} == set(why.verdict.members)
    why = explain(result.model, Batch(pictures.photos(1, height=90, width=90), ["large"]))
    assert (why.verdict.adversarial, why.teams) == (None, [])
