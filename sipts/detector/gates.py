"""Checks of measured figures, for a build or a release to stop on. Each gives a sentence for every failure."""

import math
from collections.abc import Iterator, Sequence

from sipts.detector.model import Sipts
from sipts.detector.records import Report

BEYOND_CHANCE = 1.645
"""Standard errors. A SIPTS that is as good as another falls so far behind on one figure once in twenty times."""


def outside_limits(report: Report, min_recall: float | None = None, max_fpr: float | None = None) -> Iterator[str]:
    """Every attack and every path of clean images must pass alone, so that a large set cannot hide a small one."""
    for attack, figures in report.attacks.items():
        if min_recall is not None and figures.recall < min_recall:
            yield f"recall on {attack} is {figures.recall:.2%}, under {min_recall:.2%}"
    rates = {path: part.fpr for path, part in report.clean_paths.items()} or {"the clean images": report.fpr}
    for path, rate in rates.items():
        if max_fpr is not None and rate > max_fpr:
            yield f"false positives on {path} are {rate:.2%}, over {max_fpr:.2%}"


def worse_than(candidate: Report, current: Report) -> Iterator[str]:
    """Where the candidate is behind by more than chance, or lacks an attack."""
    for attack, old in current.attacks.items():
        if (new := candidate.attacks.get(attack)) is None:
            yield f"it was not measured on {attack}"
        elif _above((old.recall, old.images), (new.recall, new.images)):
            yield f"recall on {attack} falls from {old.recall:.1%} to {new.recall:.1%}"
    if _above((candidate.fpr, candidate.clean_images), (current.fpr, current.clean_images)):
        yield f"false positives rise from {current.fpr:.1%} to {candidate.fpr:.1%}"


def _above(first: tuple[float, int], second: tuple[float, int]) -> bool:
    """Each is a rate, and the number of images that it was measured on."""
    (high, many), (low, others) = first, second
    pooled = (high * many + low * others) / (many + others)
    return high - low > BEYOND_CHANCE * math.sqrt(max(pooled * (1 - pooled), 0) * (1 / many + 1 / others))


def leaving_out_the_same_images(models: Sequence[Sipts]) -> list[Sipts]:
    """The same SIPTS, each of which `evaluate` now measures only on images that none of them was fitted on."""
    seen = " ".join(model.seen for model in models)
    return [model.changed(seen=seen) for model in models]
