"""The detectors that the paper's Table 7 compares with."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from scipy import ndimage, special
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from benchmarks.paper_jobs import Detector
from benchmarks.rivals import best_f1_threshold
from sipts.attacks.classifier import logits, to_floats
from sipts.filters.coarse import bit_depth

LEARNERS: dict[str, Callable[[], object]] = {
    "random forest": lambda: RandomForestClassifier(random_state=0),
    "k-NN": KNeighborsClassifier,
    "SVM": SVC,
}


def balanced(clean: np.ndarray, attacked: np.ndarray) -> np.ndarray:
    """As many clean images as there are attacked ones."""
    return np.random.default_rng(0).permutation(clean)[: len(attacked)]


def on_pixels(learner: str, clean: np.ndarray, attacked: np.ndarray) -> Detector:
    """One of scikit-learn's classifiers, with its default settings, on the raw pixels."""
    images = np.concatenate([balanced(clean, attacked), attacked])
    labels = np.arange(len(images)) >= len(images) - len(attacked)
    fitted = LEARNERS[learner]().fit(images.reshape(len(images), -1) / 255, labels)
    return lambda pixels: fitted.predict(pixels.reshape(len(pixels), -1) / 255)


def feature_squeezing(classifier: torch.nn.Module, clean: np.ndarray, attacked: np.ndarray) -> Detector:
    """Xu, Evans and Qi's joint detector: the most that any squeezer moves the classifier's probabilities."""

    def score(pixels: np.ndarray) -> np.ndarray:
        plain, *squeezed = (special.softmax(logits(classifier, to_floats(x)), 1) for x in (pixels, *_squeezed(pixels)))
        return np.abs(squeezed - plain).sum(-1).max(0)

    threshold = best_f1_threshold(score(balanced(clean, attacked)), score(attacked))
    return lambda pixels: score(pixels) > threshold


def _squeezed(pixels: np.ndarray) -> list[np.ndarray]:
    median = ndimage.median_filter(pixels, (1, 2, 2, 1))
    if pixels.shape[-1] == 1:
        return [bit_depth(pixels, 1), median]
    denoised = [cv2.fastNlMeansDenoisingColored(image, None, 2, 2, 3, 13) for image in pixels]
    return [bit_depth(pixels, 5), median, np.array(denoised)]
