from dataclasses import replace

import numpy as np
import pytest
import torch

import sipts
from sipts.detector.members import Member
from sipts.detector.voting_teams import Team
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS, Block, feature_set
from sipts.kernels import to_pixels, to_planes
from sipts.redteam.attackers import one_member
from sipts.redteam.filter_gradients import DifferentiableSequences, as_planes
from sipts.redteam.surrogate import Surrogate
from sipts.rules import Rule
from tests.attacks import tiny
from tests.pictures import dense, example


def noisy(pixels):
    return (pixels + np.random.default_rng(0).integers(-8, 9, pixels.shape)).astype(np.uint8)


def real_scores(model, planes):
    return model.scorer.set_scores(to_pixels(planes))


@pytest.fixture(
    scope="module",
    params=[("residual", 3, "auto"), ("residual", 1, "auto"), *(("paper", 3, r) for r in ("range", "nearest", "knn"))],
    ids=str,
)
def model(request):
    method, channels, rule = request.param
    clean, others = (tiny.images(150, seed, channels)[0] for seed in (2, 3))
    filters = ("blur", "sharpen", "adaptive_smoothing", "median")
    settings = {"method": method, "rule": rule, "filters": filters, "population": 4, "generations": 1, "strict": True}
    return sipts.search(clean, {"noise": noisy(others)}, **settings).model


def test_the_surrogate_gives_the_real_scores(model):
    planes = to_planes(noisy(tiny.images(20, 5, model.channels)[0]))
    scores = Surrogate(model, planes).scores(torch.tensor(planes).float()).amax(1)
    np.testing.assert_allclose(scores, real_scores(model, planes), rtol=1e-4, atol=1e-4)


def test_following_its_gradient_lowers_the_real_score_and_chance_does_not(model):
    start = to_planes(noisy(tiny.images(40, 5, model.channels)[0]))
    surrogate, images = Surrogate(model, start), torch.tensor(start).float()
    for _ in range(10):
        whole = images.round().requires_grad_()
        (gradient,) = torch.autograd.grad(surrogate.scores(whole).sum(), whole)
        images -= 0.5 * gradient / gradient.std((1, 2, 3), keepdim=True)
    shuffled = torch.tensor(start) + (images - torch.tensor(start)).roll(1, 0)
    before, after, by_chance = (real_scores(model, x).mean(0) for x in (start, as_planes(images), as_planes(shuffled)))
    assert np.mean(after < before) > 0.8
    assert np.mean(before - after) > 3 * np.mean(before - by_chance)


def test_the_gradient_predicts_how_the_real_score_moves():
    clean, attacked = tiny.images(200, 2)[0], dense(tiny.images(200, 3)[0], strength=2)
    settings = {"filters": ("predict", "soften"), "length": 1, "population": 4, "generations": 1, "strict": True}
    detector = sipts.search(clean, {"signs": attacked}, **settings).model
    planes = to_planes(attacked[:100])
    images = torch.tensor(planes).float().requires_grad_()
    (gradient,) = torch.autograd.grad(Surrogate(detector, planes).scores(images).mean(0).sum(), images)
    change = torch.tensor(np.random.default_rng(1).integers(-2, 3, planes.shape))
    up, down = (real_scores(detector, as_planes(images + sign * change)).mean(0) for sign in (1, -1))
    assert np.corrcoef((gradient * change).sum((1, 2, 3)), up - down)[0, 1] > 0.7


@pytest.mark.parametrize("sequence", ["blur", "sharpen > soften", "predict_channel", "greyscale"])
def test_the_gradient_through_a_linear_sequence_predicts_its_real_change(sequence):
    planes, rng = to_planes(noisy(tiny.images(40)[0])), np.random.default_rng(1)
    filtered, images = DifferentiableSequences([sequence], planes), torch.tensor(planes).float().requires_grad_()
    weights, change = (torch.tensor(rng.integers(-20, 21, planes.shape)) for _ in range(2))
    (gradient,) = torch.autograd.grad((filtered(images)[0] * weights).sum(), images)
    real = ((filtered(images + change) - filtered(images))[0].detach() * weights).sum((1, 2, 3))
    assert ((gradient * change).sum((1, 2, 3)) - real).std() < 0.15 * real.std()


class WorstRow(Rule):
    kind: str = "worst_row"

    def score(self, features):
        return np.maximum.reduceat(features.rows, features.starts) / 10

    def statement(self, features):
        return features.amax(1) / 10


class Unstated(WorstRow):
    kind: str = "unstated"
    statement = Rule.statement


@pytest.fixture
def by_rows(detector, monkeypatch):
    """A member that reads each row of an image as a region, with a feature set that only this test knows."""
    monkeypatch.setattr(FEATURE_SETS, "_parts", {name: FEATURE_SETS[name] for name in FEATURE_SETS.names()})

    def statement(images, filtered):
        return (images - filtered).abs().sum((1, 3))[..., None]

    @feature_set(version=1, blocks=lambda channels: [Block("change", 1)], statement=statement)
    def row_sums(images, filtered):
        return np.abs(images.astype(int) - filtered).sum((1, 3))[..., None]

    parts = {"sequence": "blur", "features": "row_sums", "rule": WorstRow(), "naming": ((0, 0),)}
    return Member(**dict(detector.members[0]) | parts)


def with_members(model, *members):
    everyone = tuple(range(len(members)))
    return model.changed(members=members, sets=[everyone], teams=[Team(catches=["signs"], attack=0, voters=everyone)])


def gradients_of_members(model, planes):
    images = torch.tensor(planes).float().requires_grad_()
    surrogate = Surrogate(model, planes)
    np.testing.assert_allclose(surrogate.scores(images).amax(1).detach(), real_scores(model, planes), atol=1e-3)
    return [torch.autograd.grad(own.sum(), images, retain_graph=True)[0] for own in surrogate.logits(images)]


def test_members_may_differ_in_features_rules_views_and_regions(detector, by_rows):
    clean, others = (tiny.images(150, seed)[0] for seed in (2, 3))
    paper = sipts.search(clean, {"signs": noisy(others)}, method="paper", population=4, generations=1).model
    members, planes = (detector.members[0], by_rows, paper.members[0], detector.members[1]), to_planes(others[:5])
    together = gradients_of_members(with_members(detector, *members), planes)
    for member, gradient in zip(members, together, strict=True):
        (alone,) = gradients_of_members(with_members(detector, member), planes)
        assert alone.any()
        assert (gradient - alone).norm() < 1e-3 * alone.norm()


@pytest.mark.parametrize("lacking", ["the rule unstated", "the feature set row_sums"])
def test_a_member_with_no_statement_counts_without_a_gradient(detector, by_rows, lacking):
    if "rule" in lacking:
        by_rows = by_rows.model_copy(update={"rule": Unstated()})
    else:
        FEATURE_SETS._parts["row_sums"] = replace(FEATURE_SETS["row_sums"], statement=None)
    mixed, planes = with_members(detector, by_rows, detector.members[0]), to_planes(tiny.images(5)[0])
    assert [bool(gradient.any()) for gradient in gradients_of_members(mixed, planes)] == [False, True]
    assert one_member(mixed).members[0].features == "texture"
    with pytest.raises(SiptsError, match=f"no statement of {lacking}$"):
        Surrogate(with_members(detector, by_rows), planes)


def test_the_surrogate_of_teams_with_offsets_gives_the_real_scores_and_every_member_a_gradient():
    _, attacks, result = example()
    assert any(team.offset for team in result.model.teams)
    gradients = gradients_of_members(result.model, to_planes(attacks["dense"][:3]))
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)
