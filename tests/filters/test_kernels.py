"""Every filter against a plain OpenCV or NumPy statement of it."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

from sipts.filters import all_filters, find_filter
from sipts.filters.noise import pattern
from tests.pictures import photos, planes

RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


def by_plane(function):
    return lambda image, *value: np.array([function(plane, *value) for plane in image])


def weighted(plane, kernel):
    return np.floor(cv2.filter2D(plane.astype(float), -1, np.array(kernel, float)) + 0.5).clip(0, 255)


def framed(function):
    """OpenCV's rank filters repeat the border, where ours mirror it."""
    return by_plane(lambda plane: function(cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101))[1:-1, 1:-1])


def blur(plane):
    return cv2.GaussianBlur(plane.astype(float), (5, 5), 1.4)


def predict(plane, corners=4):
    edge = 4 + corners
    return weighted(plane, np.array([[-corners, edge, -corners], [edge, 0, edge], [-corners, edge, -corners]]) / 16)


def predict_wide(plane, reach):
    taps = np.array([reach, -8 - reach, 16, -8 - reach, reach]) / 16
    return (plane - cv2.sepFilter2D(plane.astype(float), -1, taps, taps)).clip(0, 255)


def adaptive(plane):
    x = plane.astype(float)
    weight = np.exp(-sum(cv2.Sobel(x, -1, dx, 1 - dx, ksize=1) ** 2 for dx in (0, 1)) / 72) + 1e-12
    mean = np.ones((3, 3))
    return cv2.filter2D(x * weight, -1, mean) / cv2.filter2D(weight, -1, mean)


def pixellate(plane, size):
    out = np.empty(plane.shape)
    for y in range(0, plane.shape[0], size):
        for x in range(0, plane.shape[1], size):
            out[y : y + size, x : x + size] = np.floor(plane[y : y + size, x : x + size].mean() + 0.5)
    return out


def predict_channel(image):
    guess = by_plane(predict)(image)
    miss = image - guess
    return (guess + (miss.sum(0) - miss) // 2).clip(0, 255) if len(image) == 3 else image


def noisy(image):
    return image + np.resize(pattern(), image.shape).astype(int)


median = framed(lambda plane: cv2.medianBlur(plane, 3))

# Each filter's plain statement, and how many grey levels the kernel's fixed-point arithmetic may differ from it.
PLAIN = {
    "adaptive_smoothing": (by_plane(adaptive), 0.6),
    "additive_noise": (lambda image: noisy(image) % 256, 0),
    "bilateral_smoothing": (by_plane(lambda plane: cv2.bilateralFilter(plane, 9, 50, 10**0.5)), 4),
    "bit_depth": (lambda image, bits: np.rint(image / 255 * (2**bits - 1)) * 255 / (2**bits - 1), 0.5),
    "blank": (np.zeros_like, 0),
    "blur": (by_plane(blur), 1.5),
    "clipped_noise": (lambda image: noisy(image).clip(0, 255), 0),
    "desalt": (lambda image: np.where((image == 0) | (image == 255), median(image), image), 0),
    "despeckle": (framed(lambda plane: plane.clip(cv2.erode(plane, RING), cv2.dilate(plane, RING))), 0),
    "greyscale": (lambda image: np.tensordot([0.2125, 0.7154, 0.0721], image, 1) if len(image) == 3 else image, 0.51),
    "median": (median, 0),
    "pixellate": (by_plane(pixellate), 0),
    "predict": (by_plane(predict), 0),
    "predict_channel": (predict_channel, 0),
    "predict_column": (by_plane(lambda plane: weighted(plane, [[0.5], [0], [0.5]])), 0),
    "predict_row": (by_plane(lambda plane: weighted(plane, [[0.5, 0, 0.5]])), 0),
    "predict_wide": (by_plane(predict_wide), 0.5),
    "sharpen": (by_plane(lambda plane: (2.0 * plane - blur(plane)).clip(0, 255)), 1.5),
    "soften": (by_plane(lambda plane: weighted(plane, np.outer([1, 2, 1], [1, 2, 1]) / 16)), 0),
    "thickening": (by_plane(lambda plane: cv2.dilate(plane, None)), 0),
    "thinning": (by_plane(lambda plane: cv2.erode(plane, None)), 0),
}


def test_every_filter_has_a_plain_statement():
    assert {f.name for f in all_filters()} == {*PLAIN, "jpeg"}


@pytest.mark.parametrize("name", PLAIN)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(images=planes())
def test_kernel_matches_its_plain_statement(name, images):
    found, (plain, tolerance), before = find_filter(name), PLAIN[name], images.copy()
    for value in [(v,) for v in found.values] or [()]:
        result = found.function(images, *value)
        assert (result.shape, result.dtype, result.flags.c_contiguous) == (images.shape, np.uint8, True)
        for image, ours in zip(images, result, strict=True):
            assert np.abs(ours.astype(float) - plain(image, *value)).max() <= tolerance + 1e-9
    assert np.array_equal(images, before)


def test_bilateral_is_within_a_grey_level_on_photographs():
    images = photos(8, height=33, width=47, channels=1).reshape(8, 1, 33, 47)
    expected = np.array([PLAIN["bilateral_smoothing"][0](image) for image in images])
    assert np.abs(find_filter("bilateral_smoothing").function(images).astype(int) - expected).max() <= 1


def test_jpeg_matches_another_library():
    image, saved = photos(1, height=23, width=31)[0], io.BytesIO()
    Image.fromarray(image).save(saved, "JPEG", quality=75)
    ours = find_filter("jpeg").function(np.ascontiguousarray(image.transpose(2, 0, 1))[None], 75)[0]
    assert np.abs(ours.transpose(1, 2, 0).astype(int) - np.asarray(Image.open(saved))).max() <= 1


def test_noise_is_uniform_in_plus_or_minus_ten():
    values, counts = np.unique(pattern(), return_counts=True)
    assert values.tolist() == list(range(-10, 11))
    assert counts.min() > 0.9 * counts.mean()
