import cv2
import numpy as np
import pytest

from sipts.images.batch import Batch, with_channels
from sipts.images.read import read


@pytest.fixture(scope="session")
def photos():
    """Make smooth random images, which have a photograph's likeness between neighbouring pixels."""

    def make(count, height=24, width=32, channels=3, seed=0):
        coarse = np.random.default_rng(seed).integers(0, 256, (count, 5, 5, channels), np.uint8)
        images = [cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC) for image in coarse]
        return np.reshape(images, (count, height, width, channels))

    return make


@pytest.fixture(scope="session")
def pixels_of():
    """Read a source that must be wholly readable into one array."""

    def load(source, channels=None, **options):
        batches = list(read(source, **options))
        assert all(isinstance(batch, Batch) and batch.pixels.flags.c_contiguous for batch in batches), batches
        return np.concatenate([with_channels(b.pixels, channels or b.pixels.shape[-1]) for b in batches])

    return load
