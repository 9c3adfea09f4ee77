"""The best that an attack has found so far. Nothing is ever replaced by something worse."""

import numpy as np
from numpy.typing import NDArray

from sipts.kernels import Planes
from sipts.redteam.guarded_classifier import Chances, GuardedClassifier
from sipts.redteam.retries import RETRIES, chances_with_retries

EVASIVE_CHANCE = 0.5
"""The share of draws that an image must pass, at the SIPTS's own threshold, to be called evasive."""


class BestImages:
    """For clean originals of one size, by budget and threshold, the fooling version that passes the most draws."""

    def __init__(self, guarded: GuardedClassifier, clean: Planes, labels: NDArray[np.int64], budgets: int) -> None:
        self.guarded, self.clean, self.labels = guarded, clean, labels
        self._passing = np.zeros((budgets, len(guarded.thresholds), len(clean)))
        self._images: dict[tuple[int, int, int], Planes] = {}
        self.fooled = np.zeros((budgets, len(clean)), bool)
        """By budget and image, whether the classifier was ever fooled, caught or not."""
        self.evasive, self.rms_change = clean.copy(), np.full(len(clean), np.inf)
        """The least changed evasive version of each image, and its change, which is infinite if there is none."""

    def offer(self, budget: int, rows: NDArray[np.intp], originals: Planes, prepared: Planes) -> None:
        """Take fooling versions of some of the images. What fits one budget fits the larger ones too."""
        passing, copies = self.guarded.chances_to_pass(prepared), [image.copy() for image in originals]
        self.fooled[budget:, rows] = True
        for larger, threshold, n in np.argwhere(passing > self._passing[budget:, :, rows]).tolist():
            place = budget + larger, threshold, int(rows[n])
            self._passing[place], self._images[place] = passing[threshold, n], copies[n]
        for n in np.flatnonzero(passing[0] >= EVASIVE_CHANCE).tolist():
            change = np.sqrt(np.square(originals[n].astype(np.float32) - self.clean[rows[n]]).mean())
            if change < self.rms_change[rows[n]]:
                self.evasive[rows[n]], self.rms_change[rows[n]] = originals[n], change

    def still_caught(self, budget: int) -> NDArray[np.bool_]:
        """The images that some draw still catches at some threshold."""
        return np.any(self._passing[budget] < 1, axis=0)

    def chances(self) -> Chances:
        """Of success, by budget, threshold, image and number of retries."""
        chances = np.repeat(self._passing[..., None], len(RETRIES), axis=-1)
        improved = np.diff(self._passing, axis=0, prepend=0) > 0
        for budget, threshold, n in np.argwhere(improved & (self._passing < 1)).tolist():
            image, clean, label = self._images[budget, threshold, n], self.clean[n], int(self.labels[n])
            chances[budget, threshold, n] = chances_with_retries(self.guarded, image, clean, label, threshold)
        return np.maximum.accumulate(chances, axis=0)
