"""A greedy local search over pixels, after Narodytska and Kasiviswanathan. Neither ART nor Foolbox 3 has one."""

import numpy as np

from sipts.attacks.classifier import Classifier, Floats
from sipts.attacks.goal import Goal

ROUNDS = 150
CANDIDATES = 32
REACH = 3


def local_search(classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    """Saturate a few pixels of each image, guided only by the classifier's scores."""
    return np.stack([_search(classifier, image, goal[np.array([i])]) for i, image in enumerate(images)])


def _search(classifier: Classifier, image: Floats, goal: Goal) -> Floats:
    channels, *size = image.shape
    each = np.arange(CANDIDATES)
    trial_goal = goal[np.zeros_like(each)]
    # One pixel sways a larger image less, so more are changed in a round.
    per_round = max(1, min(size) // 32)
    image = image.copy()
    centre = np.array(size) // 2
    for _ in range(ROUNDS):
        margin = goal.margin(classifier, image[None])[0]
        if margin > 0:
            break
        # Half look near the last success; the rest look anywhere, lest the search exhaust one spot.
        places = np.random.randint(size, size=(CANDIDATES, 2))
        places[::2] = centre + np.random.randint(-REACH, REACH + 1, size=places[::2].shape)
        rows, columns = (places % size).T
        colours = np.random.randint(2, size=(CANDIDATES, channels))

        trials = np.repeat(image[None], CANDIDATES, axis=0)
        trials[each, :, rows, columns] = colours
        gains = trial_goal.margin(classifier, trials) - margin
        for best in np.argsort(gains)[-per_round:]:
            if gains[best] > 0:
                image[:, rows[best], columns[best]] = colours[best]
                centre = places[best]
    return image
