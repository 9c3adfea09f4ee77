import numpy as np
import pytest
import torch

from sipts.attacks.catalogue import BOUNDED, NAMES, choose
from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.goal import Goal
from sipts.attacks.outcome import Fate, attack_batch
from sipts.errors import SiptsError
from tests.attacks import tiny


def run(attack, count=6, **kind):
    pixels, labels = tiny.images(count, **kind)
    return pixels, attack_batch(tiny.classifier(**kind), attack, pixels, labels, np.random.default_rng(0))


@pytest.mark.parametrize("kind", [{}, {"channels": 1, "classes": 2}], ids=["colour", "grey-two-class"])
@pytest.mark.parametrize("name", NAMES)
def test_every_attack_fools_the_classifier(name, kind):
    _, outcome = run(choose(name), **kind)
    kept = outcome.fates == Fate.KEPT
    predicted = logits(tiny.classifier(**kind), to_floats(outcome.pixels)).argmax(axis=1)
    assert kept.any()
    assert (predicted != outcome.labels)[kept].all()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "deepfool"])
def test_targeted_attacks_reach_their_targets(name):
    pixels, labels = tiny.images(3)
    targets = (labels + 1) % 3
    np.random.seed(0)
    attacked = choose(name, targeted=True)(tiny.classifier(), to_floats(pixels), Goal(targets, targeted=True))
    assert (logits(tiny.classifier(), attacked).argmax(axis=1) == targets).sum() >= 2


@pytest.mark.parametrize("name", BOUNDED)
def test_eps_bounds_the_change(name):
    pixels, outcome = run(choose(name, "5/255"))
    assert np.abs(outcome.pixels.astype(int) - pixels).max() == 5


@pytest.mark.parametrize("name", ["pgd", "hopskipjump", "localsearch"])
def test_the_seed_settles_random_attacks(name):
    first, second = (run(choose(name), count=2)[1] for _ in range(2))
    assert np.array_equal(first.pixels, second.pixels)


def test_a_failed_cw_returns_the_image_and_not_black():
    stubborn = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 2)).eval()
    stubborn[1].bias.data = torch.tensor([100.0, 0.0])
    images = np.full((1, 1, 2, 2), 0.5, np.float32)
    assert np.array_equal(choose("cw")(stubborn, images, Goal(np.array([0]))), images)


def test_an_attack_below_half_a_grey_level_is_destroyed():
    brighter = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1, 2)).eval()
    brighter[1].weight.data, brighter[1].bias.data = torch.tensor([[0.0], [255.0]]), torch.tensor([100.2, 0.0])
    pixels, labels = np.array([200, 50, 100], np.uint8).reshape(3, 1, 1, 1), np.zeros(3, int)
    outcome = attack_batch(brighter, choose("fgsm", "0.001"), pixels, labels, np.random.default_rng(0))
    assert outcome.fates.tolist() == [Fate.MISCLASSIFIED, Fate.RESISTED, Fate.DESTROYED]


def test_names_and_eps_have_several_spellings():
    assert choose("MIM", "51/255") == choose("mbim", "0.2") == choose("mbim", 0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fsgm"], "choose from fgsm"),
        (["fgsm", "8"], "write 8/255"),
        (["fgsm", "0"], "above 0"),
        (["fgsm", "8/0"], "such as 8/255"),
        (["fgsm", "nan"], "such as 8/255"),
        (["cw", "8/255"], "takes no eps"),
        (["deepfool", None, True], "cannot be targeted"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(SiptsError, match=message):
        choose(*arguments)
