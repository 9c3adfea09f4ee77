"""Finding the clean images of a job that look attacked, and what they cost."""

from typing import NamedTuple

import numpy as np

from sipts.assembly import thresholds
from sipts.assembly.suspect_clean_images import Suspects, suspicion_line, worth_telling
from sipts.detector.members import Logits
from sipts.detector.model import Sipts
from sipts.image_roles import ImageRoles
from sipts.images.chunks import Blobs, sources
from sipts.images.dataset import Dataset
from sipts.images.split import TEST


class FoundSuspects(NamedTuple):
    told: Suspects
    positions: tuple[int, ...]


def find_suspects(
    model: Sipts,
    validation: tuple[ImageRoles, Logits],
    others: tuple[ImageRoles, Logits],
    dataset: Dataset,
    blobs: Blobs,
) -> FoundSuspects | None:
    """Given its members' logits on the images that validate, and on the reserve and the test part."""
    if (fpr := model.budget.fpr) is None:  # With no budget to keep, a few images hardly move the threshold.
        return None
    (images, scores), (other_images, other_scores) = (
        (roles, model.scorer.voting.scores(logits, model.scorer.sets)) for roles, logits in (validation, others)
    )
    attacked = [scores[:, images.as_given(attack)] for attack in model.attacks]
    clean = np.hstack([scores[:, images.clean], other_scores[:, other_images.clean]])
    positions = np.r_[images.positions[images.clean], other_images.positions[other_images.clean]]
    trains = np.r_[images.folds[images.clean], other_images.folds[other_images.clean]] != TEST
    suspect = clean.mean(0) > suspicion_line(clean[:, trains], attacked)

    def recalls(left_out: np.ndarray) -> list[float]:
        kept = ~np.isin(images.positions, positions[left_out])
        processed = [scores[:, copies & kept] for copies in images.copies().values() if (copies & kept).any()]
        threshold = thresholds.for_budget(clean[:, trains & ~left_out], processed, attacked, fpr)
        return [float((attack > threshold).mean()) for attack in attacked]

    if not suspect.any():
        return None
    names = [name for chunk in dataset.chunks for name in sources(blobs, chunk)]
    named = [names[position] for position in positions[suspect]]
    told = worth_telling(named, clean.mean(0)[suspect], recalls(np.zeros_like(suspect)), recalls(suspect))
    return FoundSuspects(told, tuple(positions[suspect & trains].tolist())) if told else None
