import numpy as np
import pytest

import sipts
from sipts.demo import sample
from sipts.images.read import read
from tests.pictures import QUICK


@pytest.fixture(scope="package")
def digits():
    """Clean and attacked N×28×28×1 images."""
    clean, attacks = sample()
    clean, attacked = (np.concatenate([batch.pixels for batch in read(path)]) for path in (clean, attacks["fgsm"]))
    return clean[::4], attacked[::2]


@pytest.fixture(scope="package")
def model(digits):
    return sipts.search(digits[0], {"fgsm": digits[1]}, **QUICK).model


@pytest.fixture(scope="package")
def mixed(digits, model):
    """Six images, of which the model flags the second and the fifth."""
    clean, attacked = digits[0][~model.predict(digits[0])], digits[1][model.predict(digits[1])]
    return np.stack([clean[0], attacked[0], clean[1], clean[2], attacked[1], clean[3]])
