import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sipts.copies.make_copies import CopyRecipe
from sipts.copies.processing import PROCESSING
from sipts.copies.synthetic import SYNTHETIC
from sipts.images.preparing import prepare
from sipts.kernels import to_pixels
from sipts.pipeline import Pipeline
from sipts.tuning import TILE_SIDE
from tests.pictures import photos, planes

KINDS = (None, *PROCESSING.names())
PIPELINES = st.sampled_from([None, Pipeline(resize=(9, 14)), Pipeline(resize=(130, 110), crop=100), Pipeline(crop=12)])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(planes(), PIPELINES, st.booleans(), st.sampled_from([None, *SYNTHETIC]))
def test_any_image_gets_copies_that_follow_from_its_digest(images, pipeline, tiles, synthetic):
    image = to_pixels(images)[0]
    before, copying = (
        image.copy(),
        CopyRecipe(kinds=KINDS, each=len(KINDS), tiles=tiles, recolour=tiles, synthetic=synthetic),
    )
    copies, again = (list(copying.copies(image, b"digest", 0, pipeline)) for _ in range(2))
    assert len(copies) == len(KINDS)
    assert all(map(np.array_equal, [image, *copies], [before, *again]))
    whole = prepare(pipeline or Pipeline(), image).shape
    for copy in copies:
        assert (copy.dtype, copy.shape[2]) == (np.uint8, whole[2])
        assert max(copy.shape[:2]) <= TILE_SIDE if tiles else copy.shape == whole


@pytest.mark.parametrize("kind", PROCESSING.names())
def test_every_kind_changes_a_photo(kind):
    [image], rng = photos(1, 0, 64, 64), np.random.default_rng(0)
    assert (PROCESSING[kind](image, rng) != image).any()


def test_an_upload_is_encoded_before_it_is_resized():
    [image], pipeline = photos(1, 0, 48, 48), Pipeline(resize=30, crop=24)
    [encoded], [copy] = (CopyRecipe(kinds=["jpeg"], each=1).copies(image, b"digest", 0, p) for p in (None, pipeline))
    assert np.array_equal(copy, prepare(pipeline, encoded))
