import copy

import numpy as np
import pytest
import torch

from sipts.attacks.batch_attack import Fate, attack_batch
from sipts.attacks.catalogue import BOUNDED, MINIMAL, configure_attack
from sipts.attacks.classifier import logits, to_floats, to_pixels
from sipts.attacks.goal import Goal
from sipts.attacks.minimal_attacks import cw
from sipts.attacks.originals import Originals
from sipts.errors import SiptsError
from sipts.pipeline import Pipeline
from tests.attacks import tiny

NAMES = [*BOUNDED, *MINIMAL]


def run(attack, count=6, **kind):
    pixels, labels = tiny.images(count, **kind)
    return pixels, attack_batch(tiny.classifier(**kind), attack, pixels, labels, np.random.default_rng(0))


@pytest.mark.parametrize("kind", [{}, {"channels": 1, "classes": 2}], ids=["colour", "grey-two-class"])
@pytest.mark.parametrize("name", NAMES)
def test_every_attack_fools_the_classifier(name, kind):
    _, batch = run(configure_attack(name), **kind)
    kept = batch.fates == Fate.KEPT
    predicted = logits(tiny.classifier(**kind), to_floats(np.stack(batch.images))).argmax(axis=1)
    assert kept.any()
    assert (predicted != batch.labels)[kept].all()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "deepfool"])
def test_targeted_attacks_reach_their_targets(name):
    pixels, labels = tiny.images(3)
    targets = (labels + 1) % 3
    attack, goal = configure_attack(name, targeted=True), Goal(targets, targeted=True)
    attacked = np.stack(attack(tiny.classifier(), Originals(list(pixels), Pipeline()), goal, np.random.default_rng(0)))
    assert (logits(tiny.classifier(), attacked).argmax(axis=1) == targets).sum() >= 2


@pytest.mark.parametrize("name", ["fgsm", "pgd", "jsma", "deepfool"])
def test_pure_black_can_be_attacked(name):
    def needs_light_in_a_spot(images):
        spot = images[..., 4:6, 4:6].mean((1, 2, 3))
        return torch.stack([0.05 - spot, spot - 0.05], 1) * 20

    black, goal = Originals([np.zeros((12, 12, 1), np.uint8)], Pipeline()), Goal(np.array([0]), targeted=False)
    classifier = tiny.Calling(needs_light_in_a_spot)
    attacked = configure_attack(name)(classifier, black, goal, np.random.default_rng(0))
    assert goal.met(classifier, np.stack(attacked)).all()


@pytest.mark.parametrize("name", BOUNDED)
def test_eps_bounds_the_change(name):
    pixels, batch = run(configure_attack(name, "5/255"))
    assert np.abs(np.array(batch.images, int) - pixels).max() == 5


@pytest.mark.parametrize("name", ["pgd", "di", "square", "hopskipjump", "localsearch"])
def test_the_seed_settles_random_attacks(name):
    first, second = (run(configure_attack(name), count=2)[1] for _ in range(2))
    assert np.array_equal(first.images, second.images)


def test_a_failed_cw_returns_the_image_and_not_black():
    stubborn = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 2)).eval()
    stubborn[1].bias.data = torch.tensor([100.0, 0.0])
    images = np.full((1, 1, 2, 2), 0.5, np.float32)
    assert np.array_equal(cw(stubborn, images, Goal(np.array([0]))), images)


def test_an_attack_below_half_a_grey_level_is_destroyed():
    brighter = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1, 2)).eval()
    brighter[1].weight.data, brighter[1].bias.data = torch.tensor([[0.0], [255.0]]), torch.tensor([100.2, 0.0])
    pixels, labels = np.array([200, 50, 100], np.uint8).reshape(3, 1, 1, 1), np.zeros(3, int)
    batch = attack_batch(brighter, configure_attack("fgsm", "0.001"), pixels, labels, np.random.default_rng(0))
    assert batch.fates.tolist() == [Fate.MISCLASSIFIED, Fate.RESISTED, Fate.DESTROYED]


@pytest.mark.parametrize(
    ("name", "method", "settings"),
    [
        ("fgsm", "FastGradientMethod", {}),
        ("bim", "BasicIterativeMethod", {"eps_step": 0.005, "max_iter": 20, "verbose": False}),
        ("mbim", "MomentumIterativeMethod", {"eps_step": 0.005, "max_iter": 20, "verbose": False}),
    ],
)
def test_sign_attacks_give_what_art_gives(name, method, settings):
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    pixels, batch = run(configure_attack(name, 0.04))
    # In doubles, since cross-entropy loses the true class's gradient when the classifier is sure.
    net = copy.deepcopy(tiny.classifier()).double()
    estimator = PyTorchClassifier(
        tiny.Calling(lambda images: net(images.double())),
        torch.nn.CrossEntropyLoss(),
        (3, 12, 12),
        3,
        clip_values=(0, 1),
    )
    theirs = getattr(evasion, method)(estimator, eps=0.04, **settings).generate(to_floats(pixels), batch.labels)
    assert np.mean(to_pixels(theirs) == batch.images) > 0.99


def test_smoothed_gradients_give_a_smoother_change():
    def sign_changes(name):
        pixels, batch = run(configure_attack(name, "8/255"))
        return np.mean(np.diff(np.sign(np.array(batch.images, int) - pixels), axis=2) != 0)

    assert sign_changes("ti") < sign_changes("di")


def test_names_and_eps_have_several_spellings():
    assert configure_attack("MIM", "51/255") == configure_attack("mbim", "0.2") == configure_attack("mbim", 0.2)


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
        configure_attack(*arguments)
