"""The attacks on offer, by name, and the check that a user's settings suit the one that they name."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from sipts.attacks.carry_to_originals import on_originals
from sipts.attacks.classifier import Classifier, Floats
from sipts.attacks.goal import Goal, PreparedAttack, until_fooled
from sipts.attacks.local_search import local_search
from sipts.attacks.minimal_attacks import cw, deepfool, hopskipjump, jsma
from sipts.attacks.originals import Originals
from sipts.attacks.sign_attacks import SignAttack
from sipts.attacks.square import square
from sipts.attacks.universal_patterns import Patch, PatternKind, Universal
from sipts.errors import SiptsError

BOUNDED: dict[str, Callable[..., list[Floats]]] = {
    "fgsm": SignAttack(steps=1),
    "bim": SignAttack(),
    "mbim": SignAttack(momentum=True),
    "pgd": SignAttack(random_start=True),
    "di": SignAttack(momentum=True, diverse_inputs=True),
    "ti": SignAttack(momentum=True, diverse_inputs=True, smoothed=True),
    "jpeg_pgd": SignAttack(random_start=True, momentum=True, through_jpeg=True),
    "square": square,
}
MINIMAL: dict[str, PreparedAttack] = {
    "jsma": jsma,
    "deepfool": deepfool,
    "cw": cw,
    "hopskipjump": hopskipjump,
    "localsearch": local_search,
}
PATTERNS: dict[str, PatternKind] = {"universal": Universal(), "patch": Patch()}

NAMES = (*BOUNDED, *MINIMAL, *PATTERNS)
ALIASES = {"mim": "mbim"}
WITH_EPS = (*BOUNDED, "universal")
WITHOUT_GRADIENTS = ("square", "hopskipjump", "localsearch")
JPEG_QUALITY_TO_SURVIVE = {"jpeg_pgd": 75}

BUDGETS = tuple(levels / 255 for levels in (4, 8, 16, 32, 64))
"""No one budget suits every classifier: what fools one on photographs leaves one on digits unmoved."""


@dataclass(frozen=True)
class ConfiguredAttack:
    """An attack and the user's settings for it. Unless it needs patterns trained first, it is an `Attack`."""

    name: str
    eps: float | None
    targeted: bool

    @property
    def needs_gradients(self) -> bool:
        return self.name not in WITHOUT_GRADIENTS

    @property
    def pattern_kind(self) -> PatternKind | None:
        return PATTERNS.get(self.name)

    @property
    def jpeg_quality(self) -> int | None:
        return JPEG_QUALITY_TO_SURVIVE.get(self.name)

    def __call__(
        self, classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator
    ) -> list[Floats]:
        if self.name in MINIMAL:
            return on_originals(MINIMAL[self.name], classifier, originals, goal, rng)
        budgets = BUDGETS if self.eps is None else [self.eps]
        return until_fooled([partial(BOUNDED[self.name], eps=eps) for eps in budgets], classifier, originals, goal, rng)


def configure_attack(name: str, eps: float | str | None = None, targeted: bool = False) -> ConfiguredAttack:
    """Look up an attack, refusing settings that it would ignore."""
    name = ALIASES.get(name.lower(), name.lower().replace("-", "_"))
    if name not in NAMES:
        raise SiptsError(f"unknown attack {name!r}: choose from {', '.join(NAMES)}")
    if eps is not None and name not in WITH_EPS:
        raise SiptsError(f"{name} does not bound each pixel's change and takes no eps; only {', '.join(WITH_EPS)} do")
    if targeted and name == "deepfool":
        raise SiptsError("deepfool heads for the nearest class and cannot be targeted")
    return ConfiguredAttack(name, None if eps is None else parse_eps(eps), targeted)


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
