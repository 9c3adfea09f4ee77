"""Checks of measured figures, for a build or a release to stop on. Each gives a sentence for every failure."""

import math
from collections.abc import Iterator, Sequence

from sipts.detector.model import Sipts
from sipts.detector.records import Report

Rate = tuple[float, int]
"""With the number of images that it was measured on."""

BEYOND_CHANCE = 1.645
"""Standard errors. A SIPTS that is as good as another falls so far behind on one figure once in twenty times."""
FEWEST_IMAGES = 20
"""On fewer, even a large loss would pass for chance."""


def outside_limits(report: Report, min_recall: float | None = None, max_fpr: float | None = None) -> Iterator[str]:
    """Every attack and every path of clean images must pass alone, so that a large set cannot hide a small one."""
    for attack, figures in report.attacks.items():
        if min_recall is not None and figures.recall < min_recall:
            yield f"recall on {attack} is {figures.recall:.2%}, under {min_recall:.2%}"
    for path, (rate, _) in _false_positives(report).items():
        if max_fpr is not None and rate > max_fpr:
            yield f"false positives on {path} are {rate:.2%}, over {max_fpr:.2%}"


def worse_than(candidate: Report, current: Report) -> Iterator[str]:
    """Where the candidate is behind by more than chance, or was not measured well enough to tell."""
    for attack, old in current.attacks.items():
        if (new := candidate.attacks.get(attack)) is None:
            yield f"it was not measured on {attack}"
        elif (count := min(old.images, new.images)) < FEWEST_IMAGES:
            yield f"{attack} has too few images to compare on: {count}, of the {FEWEST_IMAGES} needed"
        elif _above((old.recall, old.images), (new.recall, new.images)):
            yield f"recall on {attack} falls from {old.recall:.1%} to {new.recall:.1%}"
    for (path, after), before in zip(
        _false_positives(candidate).items(), _false_positives(current).values(), strict=True
    ):
        if (count := min(after[1], before[1])) < FEWEST_IMAGES:
            yield f"there are too few to compare on among {path}: {count}, of the {FEWEST_IMAGES} needed"
        elif _above(after, before):
            yield f"false positives rise from {before[0]:.1%} to {after[0]:.1%} on {path}"


def _false_positives(report: Report) -> dict[str, Rate]:
    by_path = {path: (part.fpr, part.images) for path, part in report.clean_paths.items()}
    return by_path or {"the clean images": (report.fpr, report.clean_images)}


def _above(first: Rate, second: Rate) -> bool:
    (high, many), (low, others) = first, second
    pooled = (high * many + low * others) / (many + others)
    return high - low > BEYOND_CHANCE * math.sqrt(max(pooled * (1 - pooled), 0) * (1 / many + 1 / others))


def leaving_out_the_same_images(models: Sequence[Sipts]) -> list[Sipts]:
    """The same SIPTS, each of which `evaluate` now measures only on images that none of them was fitted on."""
    seen = " ".join(model.seen for model in models)
    return [model.changed(seen=seen) for model in models]
