"""The best that an attack has found so far. Nothing is ever replaced by something worse."""

import numpy as np
from numpy.typing import NDArray

from sipts.kernels import Planes
from sipts.redteam.referee import RETRIES, Chances, Referee

LIKELY = 0.5
"""The share of draws that an image must pass, at the SIPTS's own threshold, to be called evasive."""


class Records:
    """For a batch of clean images, by budget and level, the fooling image that passes the most draws."""

    def __init__(self, referee: Referee, clean: Planes, labels: NDArray[np.int64], budgets: int) -> None:
        self.referee, self.clean, self.labels = referee, clean, labels
        self._passing = np.zeros((budgets, len(referee.levels), len(clean)))
        self._images = np.zeros((*self._passing.shape, *clean.shape[1:]), np.uint8)
        self.fooled = np.zeros((budgets, len(clean)), bool)
        """By budget and image, whether the classifier was ever fooled, caught or not."""
        self.evasive, self.distortion = clean.copy(), np.full(len(clean), np.inf)
        """The least changed evasive version of each image, and its rms change, which is infinite if there is none."""

    def offer(self, budget: int, rows: NDArray[np.intp], images: Planes) -> None:
        """Take fooling versions of some of the images. What fits one budget fits the larger ones too."""
        passing = self.referee.passing(images)
        self.fooled[budget:, rows] = True
        larger, level, n = np.nonzero(passing > self._passing[budget:, :, rows])
        self._passing[budget + larger, level, rows[n]] = passing[level, n]
        self._images[budget + larger, level, rows[n]] = images[n]

        distortion = np.sqrt(np.square(images.astype(np.float32) - self.clean[rows]).mean((1, 2, 3)))
        nearer = (passing[0] >= LIKELY) & (distortion < self.distortion[rows])
        self.evasive[rows[nearer]], self.distortion[rows[nearer]] = images[nearer], distortion[nearer]

    def unsettled(self, budget: int) -> NDArray[np.bool_]:
        """The images that some draw still catches at some level."""
        return np.any(self._passing[budget] < 1, axis=0)

    def chances(self) -> Chances:
        """Of success, by budget, level, image and number of retries."""
        chances = np.repeat(self._passing[..., None], len(RETRIES), axis=-1)
        improved = np.diff(self._passing, axis=0, prepend=0) > 0
        for budget, level, n in np.argwhere(improved & (self._passing < 1)).tolist():
            image = self._images[budget, level, n]
            chances[budget, level, n] = self.referee.with_retries(image, self.clean[n], int(self.labels[n]), level)
        return np.maximum.accumulate(chances, axis=0)
