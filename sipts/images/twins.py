"""Finding twins: images that are versions of one original."""

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Pixels


def likely_twins(thumbnails: Pixels) -> NDArray[np.intp]:
    """Pairs of rows that seem to show one original, the surest first."""
    return np.empty((0, 2), np.intp)
