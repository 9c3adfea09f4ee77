"""A classifier that ends in softmax is attacked as well as the same one without it."""

import numpy as np
import pytest
import torch
from torch import nn

import sipts
from sipts.attacks.catalogue import NAMES, PATTERNS
from sipts.attacks.generate import generate
from sipts.redteam.assess import assess
from sipts.redteam.attackers import POOL
from tests.attacks import tiny


class Scaled(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, scores):
        return scores * self.factor


def ending_in(*layers):
    return nn.Sequential(tiny.classifier(), *layers)


@pytest.mark.parametrize("name", NAMES)
def test_every_attack_does_as_well_as_on_logits(clean, out, name):
    options = {"patterns": 2} if name in PATTERNS else {"limit": 2}
    plain, *others = (
        generate(ending_in(*last), clean, name, out, **options) for last in ([], [nn.Softmax(1)], [nn.LogSoftmax(1)])
    )
    assert [other.resisted for other in others] == [plain.resisted] * 2


@pytest.mark.parametrize("name", ["fgsm", "pgd", "cw", "localsearch"])
def test_a_softmax_that_rounds_every_other_class_to_zero(clean, out, name):
    certain = ending_in(Scaled(100), nn.Softmax(1))
    assert certain(torch.tensor(tiny.images(1)[0] / 255).permute(0, 3, 1, 2).float()).count_nonzero() == 1
    assert generate(certain, clean, name, out, limit=3).resisted == 0


@pytest.mark.parametrize("last", [nn.Sigmoid(), Scaled(0.02)], ids=["sigmoid", "cosine-like"])
def test_cw_on_scores_that_never_lead_by_one(clean, out, last):
    assert generate(ending_in(last), clean, "cw", out, limit=3).resisted == 0


def test_the_red_team_fools_a_certain_softmax(clean):
    pixels = tiny.images(200, seed=2)[0]
    noisy = (pixels[100:] + np.random.default_rng(0).choice([-6, 6], pixels[100:].shape)).astype(np.uint8)
    model = sipts.search(pixels[:100], {"signs": noisy}, population=4, generations=1, strict=True).model
    certain = ending_in(Scaled(100), nn.Softmax(1))
    assert assess(model, certain, clean, limit=4, steps=1, budgets=[32], attackers=[POOL]).best.fooled[32] == 1
