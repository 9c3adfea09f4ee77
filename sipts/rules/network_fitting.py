"""What a network is trained on. Those that each leave out a fold, and the final one, train side by side.

They start alike and see the same batches, so the former's scores on their folds say how the last will do on new
images. Between rounds of training, those scores also show which images deserve the effort.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sipts import tuning
from sipts.images.split import FOLDS
from sipts.metrics import Scores
from sipts.rules.backpropagation import AdamW, Floats, Weights, gradients, initial_weights
from sipts.rules.rule import Training
from sipts.rules.training_sampler import Speciality, TrainingSampler


def train(
    training: Training, speciality: Speciality, out_of_fold: Callable[[list[Weights], Training], Scores]
) -> list[Weights]:
    """A network without each fold, and then one with all."""
    rng, images, features = np.random.default_rng(0), training.images, training.features
    regions, starts = min(int(np.median(features.regions)), tuning.REGIONS_IN_TRAINING), features.starts
    half = max(tuning.BATCH_ROWS // regions, tuning.LEAST_BATCH) // 2
    steps = int(np.clip(tuning.EPOCHS * len(images) / half / 2, tuning.LEAST_STEPS, tuning.MOST_STEPS)) // tuning.ROUNDS

    def rows_of(chosen: NDArray[np.int64]) -> Floats:
        """An image with more regions is sampled evenly, and one with fewer repeats them."""
        counts = features.regions[chosen, None]
        spread = np.arange(regions) * np.maximum(counts // regions, 1) + rng.integers(counts)
        return features.rows[(starts[chosen, None] + spread % counts).ravel()].astype(np.float32)

    def on_raw_features() -> list[Weights]:
        first = whitening @ weights.first[:, 1:]
        first[:, 0] += weights.first[:, 0]
        return [Weights(*layers) for layers in zip(first, weights.second, weights.last, strict=True)]

    whitening = _whitening(rows_of(rng.integers(len(images), size=20_000 // regions)), training.layout.noise)
    weights = initial_weights(FOLDS + 1, training.layout.size, rng)
    optimiser, sampler = AdamW(weights, steps * tuning.ROUNDS), TrainingSampler(training, speciality)
    validating = training.only(images.having(validates=True))
    for number in range(tuning.ROUNDS):
        if number > 1 and images.copies():
            sampler.update(validating.images, out_of_fold(on_raw_features(), validating))
        for chosen in np.hstack([rng.choice(len(images), (steps, half), p=side) for side in sampler.chances()]):
            inputs = (rows_of(chosen) @ whitening[1:] + whitening[0]).reshape(2 * half, regions, -1)
            counted = images.folds[chosen] != np.arange(FOLDS + 1)[:, None]
            slope = functools.partial(_slope_of_loss, counted)
            optimiser.step(gradients(weights, inputs, speciality.local, slope))
    return on_raw_features()


def _whitening(rows: Floats, noise: NDArray[np.float64]) -> Floats:
    """A layer that makes the features uncorrelated and of unit variance, so that faint directions are learned too."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T)) + np.diag(noise * tuning.NOISE_GAIN))
    matrix = axes / np.sqrt(variances) @ axes.T
    return np.vstack([-rows.mean(0) @ matrix, matrix]).astype(np.float32)


def _slope_of_loss(counted: NDArray[np.bool_], odds: Floats) -> Floats:
    """For a batch of harmless images and then as many attacked ones, of which each network has `counted` some.

    A false alarm costs more than a miss, and a miss's loss is bounded, since a tile may show nothing of its attack.
    """
    harmless, attacked = np.split((1 + np.tanh(odds / 2)) / 2, 2, axis=1)
    shown = (1 - tuning.INVISIBLE_SHARE) * attacked
    missed = shown * (1 - attacked) / (tuning.INVISIBLE_SHARE + shown)
    return np.concatenate([tuning.COST_OF_FALSE_ALARM * harmless, -missed], axis=1) * counted
