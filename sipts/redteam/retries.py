"""Trying again with an image that is changed as little as will buy a new draw of the SIPTS's sets."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from xxhash import xxh3_128_digest

from sipts.attacks.resampling import covered_by
from sipts.kernels import Planes
from sipts.redteam.guarded_classifier import Chances, GuardedClassifier

RETRIES = (0, 1, 10, 100)
CERTAIN = 0.999
IMAGES_AT_ONCE = 16


def chances_with_retries(
    guarded: GuardedClassifier, image: Planes, clean: Planes, label: int, threshold: int
) -> Chances:
    """For each of RETRIES, the chance that this C×H×W original or one of so many variants succeeds."""
    tries, failure, chances = _prepared_tries(guarded, image, clean), 1.0, []
    drawn: set[bytes] = set()
    for count in np.diff([-1, *RETRIES]).tolist():
        if failure > 1 - CERTAIN:
            # A change that the pipeline rounds away gives the same pixels, and so the same draw.
            new = {xxh3_128_digest(each.tobytes()): each for each in itertools.islice(tries, count)}
            fresh = [each for digest, each in new.items() if digest not in drawn]
            drawn.update(new)
            for start in range(0, len(fresh), IMAGES_AT_ONCE):
                batch = np.stack(fresh[start : start + IMAGES_AT_ONCE])
                with torch.no_grad():
                    lead = guarded.wrong_class_lead(torch.from_numpy(batch).float(), torch.full((len(batch),), label))
                failure *= np.prod(1 - guarded.chances_to_pass(batch)[threshold] * (lead > 0).numpy())
        chances.append(1 - failure)
    return np.array(chances)


def _prepared_tries(guarded: GuardedClassifier, image: Planes, clean: Planes) -> Iterator[Planes]:
    """The image, then copies in which what lies under one prepared value has moved by a level, within the budget."""
    (prepared,) = guarded.prepared(image[None])
    yield prepared
    budget = max(int((np.maximum(image, clean) - np.minimum(image, clean)).max()), 1)
    for place in np.random.default_rng(0).permutation(prepared.size):
        channel, row, column = map(int, np.unravel_index(place, prepared.shape))
        rows, columns = covered_by(guarded.pipeline, image.shape[1:], (row, column))
        area = channel, rows, columns
        values, original = image[area].astype(int), clean[area].astype(int)
        toward_clean, toward_grey = np.sign((original - values).sum()), 1 if values.sum() < 128 * values.size else -1
        variant = image.copy()
        variant[area] = (values + (toward_clean or toward_grey)).clip(original - budget, original + budget).clip(0, 255)
        yield guarded.prepared(variant[None])[0]
