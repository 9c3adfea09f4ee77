import numpy as np
import pytest
import torch

import sipts
from tests.attacks import tiny

# Threads only slow down a network this small.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def detector():
    """A SIPTS of several members that catches strong sign noise on the tiny stripes."""
    clean, others = tiny.images(200, seed=2)[0], tiny.images(200, seed=3)[0]
    noisy = (others + np.random.default_rng(0).choice([-6, 6], others.shape)).astype(np.uint8)
    settings = {"features": ["texture"], "filters": ["predict", "soften", "median", "blur"], "strict": True}
    return sipts.search(clean, {"signs": noisy}, population=8, generations=1, **settings).model


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return tiny.write_folder(tmp_path_factory.mktemp("clean"), *tiny.images(120, seed=4))
