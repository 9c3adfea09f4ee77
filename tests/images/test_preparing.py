"""Prepared pixels equal, to the bit, those of the libraries that users' classifiers sit behind."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline
from tests.vision_libraries import imported

PHOTO_SIZES = [(200, 200), (200, 301), (375, 500), (500, 333), (1080, 1920), (3000, 4000)]

sides = st.integers(1, 48)
shapes = st.tuples(sides, sides)
quick = settings(max_examples=200, deadline=None, derandomize=True)


def noise(height, width, channels=3):
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, channels), np.uint8)


def as_pil(image):
    return Image.fromarray(image if image.shape[2] == 3 else image[..., 0])


@pytest.fixture(scope="module")
def transforms():
    return imported("torchvision.transforms")


@pytest.mark.parametrize("size", PHOTO_SIZES, ids=str)
def test_photos_equal_torchvisions_and_timms(transforms, size):
    image = noise(*size)
    usual = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    assert np.array_equal(prepare(Pipeline(resize=256, crop=224), image), usual(as_pil(image)))

    timms = imported("timm.data").create_transform(224, interpolation="bicubic", crop_pct=0.95, normalize=False)
    ours = prepare(Pipeline(resize=235, crop=224, interpolation="bicubic"), image)
    assert np.array_equal(ours, timms(as_pil(image)).permute(1, 2, 0))


@quick
@given(
    shapes,
    st.sampled_from([1, 3]),
    sides | shapes,
    sides | shapes,
    st.sampled_from(["bilinear", "bicubic", "lanczos", "nearest", "box", "hamming"]),
)
def test_any_resize_and_crop_equals_torchvisions(transforms, size, channels, resize, crop, interpolation):
    image = noise(*size, channels)
    resized = transforms.Resize(resize, transforms.InterpolationMode(interpolation))(as_pil(image))
    ours = prepare(Pipeline(resize=resize, crop=crop, interpolation=interpolation), image)
    assert np.array_equal(ours, np.atleast_3d(transforms.CenterCrop(crop)(resized)))


@pytest.fixture(scope="module")
def processor():
    return imported("transformers.models.bit.image_processing_pil_bit").BitImageProcessorPil


@quick
@given(shapes, sides, shapes)
def test_a_crop_rounded_down_equals_transformers(processor, size, resize, crop):
    image = noise(*size)
    sizes = {"size": {"shortest_edge": resize}, "crop_size": {"height": crop[0], "width": crop[1]}}
    theirs = processor(**sizes, do_rescale=False, do_normalize=False)(as_pil(image))["pixel_values"][0]
    ours = prepare(Pipeline(resize=resize, crop=crop, interpolation="bicubic", crop_rounding="down"), image)
    assert np.array_equal(ours, theirs.transpose(1, 2, 0))


def test_opencvs_resize_is_given_the_height_and_width_in_its_own_order():
    image = noise(40, 30)
    ours = prepare(Pipeline(resize=(10, 20), interpolation="opencv-area"), image)
    assert np.array_equal(ours, cv2.resize(image, (20, 10), interpolation=cv2.INTER_AREA))


def test_a_strip_that_would_grow_huge_is_refused():
    with pytest.raises(SiptsError, match="once resized"):
        prepare(Pipeline(resize=256, crop=224), noise(1, 5000))
    with pytest.raises(SiptsError, match="over 100 times as long"):
        prepare(Pipeline(resize=256, crop=224), noise(1, 200))
