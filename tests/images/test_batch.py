import numpy as np
import pytest

from sipts.errors import SiptsError
from sipts.images.batch import digest, is_grey, with_channels


def test_grey_converts_both_ways_and_keeps_its_digest(photos):
    grey = photos(3, channels=1)
    rgb = with_channels(grey, 3)
    assert rgb.shape[-1] == 3
    assert np.array_equal(with_channels(rgb, 1), grey)
    assert digest(rgb[0]) == digest(grey[0]) != digest(grey[1])


def test_one_coloured_pixel_is_colour(photos):
    rgb = with_channels(photos(3, channels=1), 3)
    rgb[1, 0, 0, 2] ^= 1
    assert is_grey(rgb).tolist() == [True, False, True]
    with pytest.raises(SiptsError, match="colour"):
        with_channels(rgb, 1)


def test_the_digest_covers_the_shape():
    assert digest(np.zeros((2, 8, 1), np.uint8)) != digest(np.zeros((8, 2, 1), np.uint8))
