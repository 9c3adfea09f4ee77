"""Every registered feature set and rule computes what its statement says, and the statement has a slope."""

import functools
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts import sequences
from sipts.differentiable import SoftTable, windows
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS, Features
from sipts.image_roles import ImageRoles, Role
from sipts.images.split import FOLDS
from sipts.kernels import to_planes
from sipts.rules import RULES, Training
from sipts.rules.histogram_decisions import DECISIONS
from sipts.settings import Settings
from tests.pictures import dense, photos, planes, sparse

SEQUENCES = st.sampled_from(["predict", "median", "sharpen > additive_noise"])

# Threads only slow down tensors this small.
torch.set_num_threads(1)


def rules_and_features():
    for rule in RULES.names():
        for features in FEATURE_SETS.names():
            with suppress(SiptsError):
                RULES[rule].check_features(FEATURE_SETS[features])
                yield from ((rule, features, decision) for decision in (DECISIONS if rule == "histogram" else [None]))


def viewed_and_filtered(name, images, sequence="predict"):
    viewed = FEATURE_SETS[name].view(images)
    return viewed, sequences.apply(sequences.parse(sequence), viewed)


def by_region(features):
    return features.rows.reshape(len(features), -1, features.rows.shape[1])


def variable(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


@functools.cache
def fitted(rule, name, decision, channels):
    clean, first, second = (photos(30, seed, channels=channels) for seed in range(3))
    pair = viewed_and_filtered(name, to_planes(np.concatenate([clean, dense(first), sparse(second)])))
    roles, numbers = (Role(), Role("dense"), Role("sparse")), np.arange(90)
    images = ImageRoles(("dense", "sparse"), roles, numbers // 30, (numbers % FOLDS).astype(np.uint8), numbers)
    chosen = Settings.of(method="paper", rule=decision) if decision else Settings.of(strict=True)
    training = Training(images, FEATURE_SETS[name].of(*pair), FEATURE_SETS[name].layout(pair[0].shape[1]), chosen)
    return RULES[rule].fit_and_validate(training)[0]


@pytest.mark.parametrize("name", FEATURE_SETS.names())
@settings(max_examples=50, deadline=None, derandomize=True)
@given(planes(), SEQUENCES)
def test_a_feature_set_computes_its_statement(name, images, sequence):
    pair = viewed_and_filtered(name, images, sequence)
    real, inputs = by_region(FEATURE_SETS[name].of(*pair)), [variable(each) for each in pair]
    stated = FEATURE_SETS[name].statement(*inputs)
    assert stated.shape in (real.shape, real.shape[::2])
    np.testing.assert_allclose(stated.detach().reshape(real.shape), real, rtol=0, atol=1)
    assert all(each.isfinite().all() for each in torch.autograd.grad(stated.sum(), inputs, materialize_grads=True))


@pytest.mark.parametrize("name", FEATURE_SETS.names())
def test_a_step_along_a_statements_gradient_moves_the_real_features_that_way(name):
    clean, attacked = (viewed_and_filtered(name, to_planes(x)) for x in (photos(20), dense(photos(20), strength=8)))
    goal, before = (by_region(FEATURE_SETS[name].of(*pair)).astype(float) for pair in (clean, attacked))
    images = variable(attacked[0])
    stated = FEATURE_SETS[name].statement(images, variable(attacked[1])).reshape(goal.shape)
    (gradient,) = torch.autograd.grad((stated - torch.tensor(goal)).square().sum(), images)
    step = gradient.sign() * (gradient.abs() >= gradient.abs().median())  # A level at every pixel would overshoot.
    moved = (images.detach() - step).clamp(0, 255).byte().numpy()
    after = by_region(FEATURE_SETS[name].of(moved, attacked[1]))
    assert np.mean(np.square(after - goal).sum((1, 2)) < np.square(before - goal).sum((1, 2))) > 0.8


@pytest.mark.parametrize(("rule", "name", "decision"), list(rules_and_features()))
@settings(max_examples=15, deadline=None, derandomize=True)
@given(planes(), st.integers(0, 5))
def test_a_rule_computes_its_statement(rule, name, decision, strange, strength):
    channels = strange.shape[1]
    judge = fitted(rule, name, decision, channels)
    for images in (strange, to_planes(dense(photos(4, 3, channels=channels), strength=strength))):
        features = FEATURE_SETS[name].of(*viewed_and_filtered(name, images))
        rows = variable(by_region(features))
        stated = judge.statement(rows)
        np.testing.assert_allclose(stated.detach(), judge.score(features), rtol=1e-4, atol=1e-4)
        assert torch.autograd.grad(stated.sum(), rows)[0].isfinite().all()


def test_the_linear_rule_states_the_mean_of_an_images_regions():
    rule, size = fitted("linear", "texture", None, 1), FEATURE_SETS["texture"].layout(1).size
    features = Features(np.random.default_rng(0).integers(-4000, 500, (12, size), np.int16), np.full(4, 3))
    np.testing.assert_allclose(rule.statement(variable(by_region(features))).detach(), rule.score(features))


def test_a_table_is_exact_forward_and_spreads_a_step_over_the_values_near_it():
    step, values = SoftTable(lambda value: value > 30, reach=31), variable(np.arange(-200, 201))
    assert torch.equal(step.at(values), (values > 30).double())
    assert step.total(values).tolist() == [170]
    (slopes,) = torch.autograd.grad(step.at(values).sum(), values)
    assert torch.equal(slopes, torch.autograd.grad(step.total(values).sum(), values)[0])
    assert slopes.sum() == pytest.approx(1, abs=0.1)
    assert values[slopes > 0].tolist() == list(range(24, 43))


def test_windows_have_the_gradient_of_their_values():
    assert torch.autograd.gradcheck(lambda x: windows(x, 3), variable(np.random.default_rng(0).random((2, 4, 5))))


def test_scoring_and_searching_import_no_torch():
    code = "import sys, sipts.detector.model, sipts.engine.local; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
