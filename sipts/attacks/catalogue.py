"""The attacks on offer, with settings that need no tuning to the images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from sipts.attacks.classifier import Classifier, Floats, logits
from sipts.attacks.extra import needs_extra
from sipts.attacks.goal import Goal
from sipts.attacks.libraries import run_art, run_foolbox
from sipts.attacks.local_search import local_search
from sipts.errors import SiptsError

with needs_extra():
    import foolbox
    from art.attacks import evasion

Attack = Callable[[Classifier, Floats, Goal], Floats]
"""Returns a changed copy of each image, whether or not it met the goal. Draws from NumPy's global generator."""

BUDGETS = tuple(levels / 255 for levels in (4, 8, 16, 32, 64))
STEPS = 20


def _escalate(attacks: Iterable[Attack], classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    """Give each image to the attacks in turn, until one succeeds."""
    attacked = images.copy()
    for attack in attacks:
        left = ~goal.met(classifier, attacked)
        if not left.any():
            break
        attacked[left] = attack(classifier, images[left], goal[left])
    return attacked


def fgsm(classifier: Classifier, images: Floats, goal: Goal, eps: float) -> Floats:
    return run_art(partial(evasion.FastGradientMethod, eps=eps, targeted=goal.targeted), classifier, images, goal)


def bim(classifier: Classifier, images: Floats, goal: Goal, eps: float) -> Floats:
    return _iterate(evasion.BasicIterativeMethod, classifier, images, goal, eps)


def mbim(classifier: Classifier, images: Floats, goal: Goal, eps: float) -> Floats:
    return _iterate(evasion.MomentumIterativeMethod, classifier, images, goal, eps)


def pgd(classifier: Classifier, images: Floats, goal: Goal, eps: float) -> Floats:
    return _iterate(partial(evasion.ProjectedGradientDescent, num_random_init=1), classifier, images, goal, eps)


def _iterate(method: Callable[..., object], classifier: Classifier, images: Floats, goal: Goal, eps: float) -> Floats:
    # The steps are long enough to cross the whole ball, from wherever in it they start.
    attack = partial(method, eps=eps, eps_step=2.5 * eps / STEPS, max_iter=STEPS, targeted=goal.targeted, verbose=False)
    return run_art(attack, classifier, images, goal)


def jsma(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    if not goal.targeted:
        # JSMA always needs a target, and the runner-up is the nearest.
        goal = Goal(logits(classifier, images).argsort(axis=1)[:, -2], targeted=True)
    # A step changes two values, so a share alone would allow thousands of steps on a large image.
    share = min(0.15, 1000 / images[0].size)
    return run_art(partial(evasion.SaliencyMapMethod, theta=1.0, gamma=share, verbose=False), classifier, images, goal)


def deepfool(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    return run_foolbox(foolbox.attacks.L2DeepFoolAttack(overshoot=0.1), classifier, images, goal)


def cw(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    # Short steps find the subtlest change, but cannot move pure black or white, where CW's tanh is flat.
    # Scores of a narrow range, such as sigmoids and cosines, never lead by 1, so the last try asks for less.
    tries = (0.01, 1), (0.2, 1), (0.05, 0.05)
    return _escalate([partial(_cw, stepsize=step, lead=lead) for step, lead in tries], classifier, images, goal)


def _cw(classifier: Classifier, images: Floats, goal: Goal, stepsize: float, lead: float) -> Floats:
    attack = foolbox.attacks.L2CarliniWagnerAttack(
        binary_search_steps=4, steps=60, stepsize=stepsize, confidence=lead, initial_const=0.1 / lead, abort_early=False
    )
    attacked = run_foolbox(attack, classifier, images, goal)
    # Foolbox marks a failure with a black image, which would pass for a success.
    return np.where(attacked.any(axis=(1, 2, 3), keepdims=True), attacked, images)


def hopskipjump(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    # The walk starts from an image that already meets the goal. ART's own search for one ignores the seed
    # and seldom hits a target class, so start from noise, pushed over the boundary where it falls short.
    noise = np.random.random(images.shape).astype(np.float32)
    starts = _escalate([partial(bim, eps=eps) for eps in (0.1, 0.5)], classifier, noise, goal)
    ready = goal.met(classifier, starts)
    attacked = images.copy()
    if ready.any():
        attack = partial(evasion.HopSkipJump, targeted=goal.targeted, max_iter=16, init_eval=50, verbose=False)
        attacked[ready] = run_art(attack, classifier, images[ready], goal[ready], starts[ready])
    return attacked


BOUNDED = {"fgsm": fgsm, "bim": bim, "mbim": mbim, "pgd": pgd}
MINIMAL = {"jsma": jsma, "deepfool": deepfool, "cw": cw, "hopskipjump": hopskipjump, "localsearch": local_search}
NAMES = (*BOUNDED, *MINIMAL)
ALIASES = {"mim": "mbim"}


@dataclass(frozen=True)
class Choice:
    """An attack and the user's settings for it. Made by `choose`, which checks that they go together."""

    name: str
    eps: float | None
    targeted: bool

    @property
    def needs_gradients(self) -> bool:
        return self.name != "localsearch"

    def __call__(self, classifier: Classifier, images: Floats, goal: Goal) -> Floats:
        if self.name in MINIMAL:
            return MINIMAL[self.name](classifier, images, goal)
        # No one budget suits every classifier: what fools one on photographs leaves one on digits unmoved.
        budgets = BUDGETS if self.eps is None else [self.eps]
        return _escalate([partial(BOUNDED[self.name], eps=eps) for eps in budgets], classifier, images, goal)


def choose(name: str, eps: float | str | None = None, targeted: bool = False) -> Choice:
    """Look up an attack, refusing settings that it would ignore."""
    name = ALIASES.get(name.lower(), name.lower())
    if name not in NAMES:
        raise SiptsError(f"unknown attack {name!r}: choose from {', '.join(NAMES)}")
    if eps is not None and name not in BOUNDED:
        raise SiptsError(f"{name} seeks a small change by itself and takes no eps; only {', '.join(BOUNDED)} do")
    if targeted and name == "deepfool":
        raise SiptsError("deepfool heads for the nearest class and cannot be targeted")
    return Choice(name, None if eps is None else parse_eps(eps), targeted)


def parse_eps(eps: float | str) -> float:
    """Read `8/255` or `0.03` as a share of the range from black to white."""
    try:
        value = float(Fraction(str(eps)))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise SiptsError(f"eps {eps!r} should be a number such as 8/255 or 0.03") from None
    if value > 1:
        raise SiptsError(f"eps is a share of the pixel range, at most 1: for {value:g} grey levels write {value:g}/255")
    if value <= 0:
        raise SiptsError(f"eps should be above 0, not {eps}")
    return value
