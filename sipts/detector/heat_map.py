"""Where in an image the evidence lies: the score that each region would get from the image's drawn set."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sipts import sequences
from sipts.detector.members import Member
from sipts.detector.scorer import Scorer
from sipts.features import FEATURE_SETS, Features
from sipts.features.colour_bands import region_side
from sipts.images.batch import Pixels
from sipts.kernels import Planes, to_planes


def heat_map(members: Sequence[Member], scorer: Scorer, image: Pixels) -> NDArray[np.float32]:
    """H×W log odds for an H×W×C image. A region alone is noisier than a whole image, so compare it with the others."""
    height, width = image.shape[:2]
    side, drawn = region_side(height, width), scorer.sets[scorer.draw(image[None])]
    tops, lefts = (np.maximum(np.minimum(np.arange(0, length, side), length - side), 0) for length in (height, width))
    corners = [(top, left) for top in tops for left in lefts]
    logits = np.zeros((len(members), len(members[0].naming), len(corners)), np.float32)
    for m in drawn[0]:
        logits[m] = members[m].logits(_by_region(members[m], to_planes(image[None]), corners, side))
    heat = np.empty((height, width), np.float32)
    for (top, left), score in zip(corners, scorer.voting.scores(logits, drawn)[0], strict=True):
        heat[top : top + side, left : left + side] = score
    return heat


def tinted(pixels: Pixels, log_odds: np.ndarray) -> Pixels:
    """The image in grey, and red where H×W log odds are high."""
    share = 0.35 * (1 + np.tanh(log_odds / 4))[..., None]
    return (pixels.mean(2, keepdims=True) * (1 - share) + share * [255, 0, 0]).astype(np.uint8)


def _by_region(member: Member, planes: Planes, corners: Sequence[tuple[int, int]], side: int) -> Features:
    """Each region as if it were an image. A feature set that has no such regions is given them cut out."""
    features = FEATURE_SETS[member.features]
    viewed = features.view(planes)
    pair = viewed, sequences.apply(sequences.parse(member.sequence), viewed)
    if len(rows := features.of(*pair).rows) == len(corners):
        return Features(rows, np.ones(len(rows), np.int64))
    before, after = (np.array([x[0, :, top : top + side, left : left + side] for top, left in corners]) for x in pair)
    return features.of(before, after)
