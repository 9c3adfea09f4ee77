import itertools

import numpy as np
from hypothesis import given, settings

from sipts.features import FEATURE_SETS, texture
from sipts.filters.linear import predict
from tests.pictures import planes


def plain_texture(image, filtered):
    residual = image.astype(int) - filtered
    height, width = residual.shape[1:]
    views = [residual[0]]
    if len(image) == 3:
        red, green, blue = residual
        views = [green, red - green, green - blue, blue - red]
    patterns, area = (texture.SMOOTH, texture.SLOPE, texture.CURVE), max((height - 2) * (width - 2), 1)
    sums = np.zeros((len(views), 6, 3))
    pooled = np.zeros((6, max(height - 2, 0), max(width - 2, 0)))
    for (v, view), a, b in itertools.product(enumerate(views), range(3), range(3)):
        shifts = itertools.product(range(3), repeat=2)
        size = abs(
            sum(patterns[a][y] * patterns[b][x] * view[y:, x:][: pooled.shape[1], : pooled.shape[2]] for y, x in shifts)
        )
        band = texture.BAND_OF[a][b]
        sums[v, band] += [np.minimum(size, texture.UNIT[band] * cap).sum() for cap in texture.CAPS]
        if v or len(views) == 1:
            pooled[band] += np.minimum(size, texture.UNIT[band] * texture.CAPS[-1])
    activity = np.tensordot(6 / np.array(texture.UNIT), pooled, 1)
    quiet = [(np.minimum(pooled, 255) * (activity < gate * len(image))).sum((1, 2)) for gate in texture.GATES]
    tails = np.array([[((v > t).mean(), (v < -t).mean()) for t in texture.TAILS] for v in views]) + texture.TAIL_FLOOR
    counts = np.bincount(image[len(image) // 2].ravel(), minlength=256)[1:-1]
    sides, twice = counts[:-2] + counts[2:], 2 * counts[1:-1]
    roughness = (np.floor(16 * np.minimum((sides - twice) ** 2 / (sides + 2 * twice + 1), 1e5)).sum() + 64) / (252 * 16)
    parts = [
        sums.reshape(len(views), -1) / area + texture.FLOOR,
        np.array(quiet) / area / len(image) + texture.QUIET_FLOOR,
        tails[0],
        tails[1:].sum(0) if len(views) > 1 else [],
        [roughness],
    ]
    return np.log(np.concatenate([np.ravel(part) for part in parts])) * texture.SCALE


@settings(max_examples=60, deadline=None, derandomize=True)
@given(planes())
def test_features_match_their_plain_statement(images):
    filtered = predict(images)
    features = texture.texture(images, filtered)
    assert features.shape == (len(images), FEATURE_SETS["texture"].layout(images.shape[1]).size)
    for row, *pair in zip(features, images, filtered, strict=True):
        assert np.abs(row - plain_texture(*pair)).max() <= 1
