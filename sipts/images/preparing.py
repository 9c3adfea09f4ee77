"""Putting pixels through a pipeline's resize and crop, with the very libraries that users call."""

import cv2
import numpy as np
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.batch import Pixels
from sipts.images.limits import MAX_PIXELS, TOO_MANY_PIXELS
from sipts.pipeline import Interpolation, Pipeline, Size

MAX_ASPECT = 100
"""Beyond it, a file of a hundred bytes could be enlarged to a hundred megabytes."""

OPENCV = {
    "opencv-linear": cv2.INTER_LINEAR,
    "opencv-cubic": cv2.INTER_CUBIC,
    "opencv-lanczos": cv2.INTER_LANCZOS4,
    "opencv-nearest": cv2.INTER_NEAREST,
    "opencv-area": cv2.INTER_AREA,
}


def prepare(pipeline: Pipeline, image: Pixels) -> Pixels:
    """An H×W×C image as the classifier sees it."""
    size = pipeline.resized(*image.shape[:2])
    if size[0] * size[1] > MAX_PIXELS:
        raise SiptsError(f"once resized it would be {TOO_MANY_PIXELS}")
    if max(size) > max(MAX_ASPECT * min(size), *image.shape[:2]):
        raise SiptsError(f"it is over {MAX_ASPECT} times as long as it is wide, and would have to be enlarged")
    image = resize(image, size, pipeline.interpolation)
    (top, left), (height, width) = pipeline.corner(*size), pipeline.cropped(*size)
    kept = image[max(top, 0) : top + height, max(left, 0) : left + width]
    out = np.zeros((height, width, image.shape[2]), np.uint8)
    out[max(-top, 0) :, max(-left, 0) :][: kept.shape[0], : kept.shape[1]] = kept
    return out


def resize(image: Pixels, size: Size, interpolation: Interpolation) -> Pixels:
    if size == image.shape[:2]:
        return image
    plain = image[..., 0] if image.shape[2] == 1 else image
    if interpolation in OPENCV:
        resized = cv2.resize(plain, size[::-1], interpolation=OPENCV[interpolation])
    else:
        resized = np.array(Image.fromarray(plain).resize(size[::-1], Image.Resampling[interpolation.upper()]))
    return np.asarray(resized, np.uint8).reshape(*size, -1)
