"""The attacks of ART and Foolbox that seek the smallest change, with settings that need no tuning to the images."""

from functools import partial

import numpy as np

from sipts.attacks.art_and_foolbox import run_art, run_foolbox
from sipts.attacks.classifier import Classifier, Floats, gradient_error, logits, to_pixels
from sipts.attacks.goal import Attack, Goal
from sipts.attacks.originals import Originals
from sipts.attacks.sign_attacks import SignAttack
from sipts.attacks.square import square
from sipts.pipeline import Pipeline

CW_TRIES = (0.01, 1), (0.2, 1), (0.05, 0.05)
"""Step lengths and leads. Short steps find the subtlest change, but cannot move pure black or white, where CW's tanh
is flat. Scores of a narrow range, such as sigmoids and cosines, never lead by 1."""


def jsma(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    if not goal.targeted:
        # JSMA always needs a target, and the runner-up is the nearest.
        goal = Goal(logits(classifier, images).argsort(axis=1)[:, -2], targeted=True)
    # A step changes two values, so a share alone would allow thousands of steps on a large image.
    share = min(0.15, 1000 / images[0].size)
    return run_art("SaliencyMapMethod", classifier, images, goal, theta=1.0, gamma=share)


def deepfool(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    return run_foolbox("L2DeepFoolAttack", classifier, images, goal, overshoot=0.1)


def cw(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    attacked, left = images.copy(), np.ones(len(images), bool)
    for stepsize, lead in CW_TRIES:
        search = {"binary_search_steps": 4, "steps": 60, "initial_const": 0.1 / lead, "abort_early": False}
        found = run_foolbox(
            "L2CarliniWagnerAttack", classifier, images[left], goal[left], stepsize=stepsize, confidence=lead, **search
        )
        # Foolbox marks a failure with a black image, which would pass for a success.
        attacked[left] = np.where(found.any(axis=(1, 2, 3), keepdims=True), found, images[left])
        if not (left := ~goal.met(classifier, attacked)).any():
            break
    return attacked


def hopskipjump(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    starts = _starts(classifier, images, goal)
    ready = goal.met(classifier, starts)
    attacked = images.copy()
    if ready.any():
        settings = {"targeted": goal.targeted, "max_iter": 16, "init_eval": 50}
        attacked[ready] = run_art("HopSkipJump", classifier, images[ready], goal[ready], starts[ready], **settings)
    return attacked


def _starts(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    """Images that already meet the goal. ART's own search for them ignores the seed, and seldom hits a target."""
    rng = np.random.default_rng(np.random.randint(2**31))
    starts = rng.random(images.shape, np.float32)
    others = np.concatenate([starts, images])
    predicted = logits(classifier, others).argmax(axis=1)
    suits = (predicted == goal.classes[:, None]) == goal.targeted
    own_noise_suits = suits.diagonal()[:, None, None, None]
    starts = np.where(own_noise_suits, starts, others[suits.argmax(axis=1)])

    def push_over_the_boundary(attack: Attack) -> None:
        if (left := ~goal.met(classifier, starts)).any():
            starts[left] = attack(classifier, Originals(list(to_pixels(starts[left])), Pipeline()), goal[left], rng)

    push_over_the_boundary(partial(square, eps=0.5))
    # Without gradients, one target among a thousand classes is seldom reached.
    if not goal.met(classifier, starts).all() and not gradient_error(classifier, starts[:1]):
        for eps in (0.1, 0.5):
            push_over_the_boundary(partial(SignAttack(), eps=eps))
    return starts
