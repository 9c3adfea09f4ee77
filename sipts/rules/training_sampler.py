"""Which images a network's training draws, and how often. It has few units, and must not waste them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, tuning
from sipts.copies.processing import PROCESSING
from sipts.copies.synthetic import SYNTHETIC
from sipts.image_roles import ImageRoles, Mask
from sipts.metrics import Scores
from sipts.rules.rule import Training

Chances = NDArray[np.float64]


class Speciality(NamedTuple):
    local: bool
    """Whether a network learns the attacks that lie in a few regions, or those that are everywhere."""
    encoded: bool | None = None
    """Whether it learns them after an encoding or without one, where there are both. None is either way."""

    def forms(self, images: ImageRoles) -> Mask:
        encodings = [kind for kind in images.copies() if PROCESSING[kind].encoding]
        if self.encoded is None or not encodings:
            return np.ones(len(images), bool)
        return np.any([images.having(processing=kind) for kind in encodings], axis=0) == self.encoded


class TrainingSampler:
    def __init__(self, training: Training, speciality: Speciality) -> None:
        images, forms = training.images, speciality.forms(training.images)
        self._images, self._speciality = images, speciality
        suited = [name for name in images.attacks if _is_local(training, name) == speciality.local]
        stand_ins = (name for name, perturbation in SYNTHETIC.items() if perturbation.local == speciality.local)
        self._synthetic = _evenly(
            np.sum([_evenly(forms & images.having(synthetic=name)) for name in stand_ins], axis=0)
        )
        suited = suited if suited or self._synthetic.any() else list(images.attacks)
        self._attacks = {name: _evenly(forms & images.having(attack=name)) for name in suited}
        self._visible = dict.fromkeys(suited, 1.0)
        self._caution = dict.fromkeys(images.harmless_kinds(), 0.0)

    def chances(self) -> tuple[Chances, Chances]:
        """Of each image to be drawn as harmless, and as attacked."""
        images = self._images
        share = tuning.LOCAL_SYNTHETIC_SHARE if self._speciality.local else tuning.SYNTHETIC_SHARE
        real = _evenly(sum((self._visible[name] * own for name, own in self._attacks.items()), np.zeros(len(images))))
        odds = np.exp([self._caution.get(role.processing, 0) / 2 for role in images.roles])[images.role_of]
        return _evenly(images.harmless * odds), _evenly(((1 - share) * real + share * self._synthetic) / odds)

    def update(self, images: ImageRoles, scores: Scores) -> None:
        """From the out-of-fold scores of the images that validate.

        An attack that the network cannot see, as when encoding has erased it, could only be learned by heart. And the
        kinds of processing that would set the threshold need more caution.
        """
        forms = self._speciality.forms(images)
        for attack in self._visible:
            if (attacked := forms & images.having(attack=attack)).any():
                area = metrics.auc(scores[forms & images.harmless], scores[attacked])
                self._visible[attack] = float(np.interp(area, [tuning.ERASED_AUC, tuning.VISIBLE_AUC], [0.02, 1]))
        tails = {kind: _tail(scores[mask], processed=bool(kind)) for kind, mask in images.harmless_kinds().items()}
        drawn = self._images.harmless_kinds()
        usual = np.average(
            list(tails.values()), weights=[(drawn[kind] & self._speciality.forms(self._images)).sum() for kind in tails]
        )
        for kind, tail in tails.items():
            caution = self._caution[kind] + tuning.CAUTION_STEP * (tail - usual)
            self._caution[kind] = float(np.clip(caution, 0, tuning.MOST_CAUTION))


def _is_local(training: Training, attack: str) -> bool:
    """Whether its least changed regions are hardly changed, along the direction that best shows the others."""
    sides = (training.features.only(training.images.as_given(label)) for label in (None, attack))
    clean, attacked = (side.rows[:: len(side.rows) // 20_000 + 1].astype(np.float32) for side in sides)
    covariance = np.atleast_2d(np.cov(clean.T)) + np.diag(training.layout.noise)
    direction = np.linalg.solve(covariance, attacked.mean(0) - clean.mean(0))
    before, after = clean @ direction, attacked @ direction
    least_shift = np.quantile(after, 0.25) - np.quantile(before, 0.25)
    return bool(least_shift < tuning.LOCAL_SHIFT * (after.mean() - before.mean()))


def _tail(scores: Scores, processed: bool) -> float:
    share = tuning.WATCHED_TAIL / (1 if processed else tuning.PROCESSED_BUDGET)
    return float(np.sort(scores)[-max(round(share * len(scores)), 1) :].mean())


def _evenly(weights: np.ndarray) -> Chances:
    return weights / (weights.sum() or 1)
