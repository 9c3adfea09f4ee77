"""Filters that mix channels. Photographs have strongly correlated channels, and attacks don't."""

import numpy as np

from sipts.filters.linear import predict
from sipts.filters.registry import image_filter
from sipts.kernels import Planes, kernel, to_byte


@image_filter(colour=True)
def greyscale(images: Planes) -> Planes:
    """Set every channel to the luminance."""
    return np.repeat(luminance(images), images.shape[1], axis=1)


@kernel
def luminance(images: Planes) -> Planes:
    """One channel: 0.2125 R + 0.7154 G + 0.0721 B."""
    count, channels, height, width = images.shape
    if channels == 1:
        return images
    flat = images.reshape(count, 3, -1)
    out = np.empty((count, height * width), np.uint8)
    for n in range(count):
        red, green, blue, grey = flat[n, 0], flat[n, 1], flat[n, 2], out[n]
        for i in range(len(grey)):
            grey[i] = np.int32(13926 * red[i] + 46885 * green[i] + 4725 * blue[i] + 32768) >> 16
    return out.reshape(count, 1, height, width)


@image_filter(cost=2, colour=True)
def predict_channel(images: Planes) -> Planes:
    """Predict each pixel from its neighbours, corrected by how far that misses in the other two channels."""
    return _correct(images, predict(images)) if images.shape[1] == 3 else images


@kernel
def _correct(images: Planes, predicted: Planes) -> Planes:
    actual, guess = images.reshape(len(images), 3, -1), predicted.reshape(len(images), 3, -1)
    out = np.empty_like(actual)
    for n in range(len(images)):
        for c in range(3):
            a, b = (c + 1) % 3, (c + 2) % 3
            for i in range(out.shape[2]):
                miss = np.int16(np.int16(actual[n, a, i]) + actual[n, b, i] - guess[n, a, i] - guess[n, b, i])
                out[n, c, i] = to_byte(np.int16(guess[n, c, i] + (miss >> 1)))
    return out.reshape(images.shape)
