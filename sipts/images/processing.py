"""Changes that ordinary software makes to an H×W×C image."""

import cv2
import numpy as np

from sipts.images.batch import Pixels


def resave(image: Pixels, quality: int, subsample: bool = True) -> Pixels:
    """Save an H×W×C image as a JPEG and read it back."""
    sampling = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420 if subsample else cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    _, saved = cv2.imencode(".jpg", image[..., ::-1], options)
    return np.asarray(cv2.imdecode(saved, cv2.IMREAD_UNCHANGED), np.uint8).reshape(image.shape)[..., ::-1]


def resave_webp(image: Pixels, quality: int) -> Pixels:
    _, saved = cv2.imencode(".webp", image[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, quality])
    mode = cv2.IMREAD_COLOR if image.shape[2] == 3 else cv2.IMREAD_GRAYSCALE
    return np.asarray(cv2.imdecode(saved, mode), np.uint8).reshape(image.shape)[..., ::-1]


def rescale(image: Pixels, scale: float, interpolation: int = cv2.INTER_LINEAR) -> Pixels:
    """Resize by `scale`, and back to the size that the classifier takes."""
    height, width = image.shape[:2]
    there = cv2.resize(
        image, (max(round(width * scale), 1), max(round(height * scale), 1)), interpolation=interpolation
    )
    return np.asarray(cv2.resize(there, (width, height), interpolation=interpolation), np.uint8).reshape(image.shape)


def brighten(image: Pixels, gain: float, offset: float = 0, gamma: float = 1) -> Pixels:
    levels = 255 * (np.arange(256) / 255) ** gamma * gain + offset
    return to_levels(levels)[image]


def to_levels(values: np.ndarray) -> Pixels:
    return np.rint(values).clip(0, 255).astype(np.uint8)
