from pathlib import Path

import numpy as np
import pytest
import torch

import sipts
from sipts import demo
from sipts.images.read import read
from sipts.kernels import to_pixels, to_planes
from sipts.redteam.bpda import as_planes, convolve, fit_kernels
from sipts.redteam.surrogate import Surrogate
from sipts.sequences import apply, parse
from tests.attacks import tiny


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
    clean, attacked = (next(iter(read(Path(demo.__file__).with_name(f"{n}.zip")))).pixels for n in ("clean", "fgsm"))
    settings = {"filters": ("predict", "soften"), "length": 1, "population": 4, "generations": 1, "strict": True}
    detector = sipts.search(clean[:200], {"fgsm": attacked[:200]}, **settings).model
    planes = to_planes(attacked[:100])
    images = torch.tensor(planes).float().requires_grad_()
    (gradient,) = torch.autograd.grad(Surrogate(detector, planes).scores(images).mean(0).sum(), images)
    change = torch.tensor(np.random.default_rng(1).integers(-1, 2, planes.shape))
    up, down = (real_scores(detector, as_planes(images + sign * change)).mean(0) for sign in (1, -1))
    assert np.corrcoef((gradient * change).sum((1, 2, 3)), up - down)[0, 1] > 0.5


@pytest.mark.parametrize("sequence", ["blur", "sharpen > soften", "predict_channel", "greyscale"])
def test_a_fitted_kernel_reproduces_a_linear_sequence(sequence):
    planes = to_planes(noisy(tiny.images(8)[0]))
    linear = convolve(torch.tensor(planes).float(), fit_kernels([sequence], planes))[:, 0]
    error = linear.numpy() - apply(parse(sequence), planes)
    assert (error - error.mean((2, 3), keepdims=True)).std() < 1
