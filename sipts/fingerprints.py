"""Hashes of what this installation computes on fixed images. Code whose fingerprints differ must not share results."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts import sequences
from sipts.copies.processing import PROCESSING
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS
from sipts.filters import find_filter
from sipts.fitness import FITNESS
from sipts.kernels import Planes, to_pixels
from sipts.registry import NotInstalled, is_plugin

Fingerprints = dict[str, str]
"""By part, such as "filter blur" or "feature set texture"."""


def fingerprints(
    filters: Iterable[str] = (),
    features: Iterable[str] = (),
    fitness: Iterable[str] = (),
    processing: Iterable[str] = (),
) -> Fingerprints:
    names = {"filter": filters, "feature set": features, "fitness": fitness, "processing": processing}
    return {f"{noun} {name}": _fingerprint(noun, name) for noun in names for name in sorted(names[noun])}


def of_plugins(
    filters: Iterable[str] = (), features: Iterable[str] = (), processing: Iterable[str] = ()
) -> Fingerprints:
    """A built-in part never changes, but another package's may."""
    return fingerprints(
        (name for name in filters if is_plugin(find_filter(name).function)),
        (name for name in features if is_plugin(FEATURE_SETS[name].compute)),
        processing=(name for name in processing if is_plugin(PROCESSING[name].change)),
    )


def difference(expected: Mapping[str, str]) -> str | None:
    """What is wrong with the first part that is missing here or gives other results."""
    for part, theirs in expected.items():
        noun, _, name = part.rpartition(" ")
        try:
            if _fingerprint(noun, name) != theirs:
                return f"the {part} gives other results"
        except (NotInstalled, KeyError):
            return f"the {part} is not installed"
        except SiptsError:
            return f"the {part} fails"
    return None


@functools.cache
def _fingerprint(noun: str, name: str) -> str:
    hashed = hashlib.sha256()
    results = _RESULTS[noun]
    try:
        for result in itertools.chain.from_iterable(results(name, images) for images in _probes()):
            hashed.update(result.tobytes())
    except SiptsError:
        raise
    except Exception as error:  # A plug-in may raise anything.
        raise SiptsError(f"The {noun} {name} fails on a trial image: {error!r:.200}") from error
    return hashed.hexdigest()[:16]


def _filtered(name: str, images: Planes) -> Iterator[NDArray[Any]]:
    return (sequences.Step(name, value).apply(images) for value in find_filter(name).values or (None,))


def _features(name: str, images: Planes) -> Iterator[NDArray[Any]]:
    yield FEATURE_SETS[name].of(*_with_residual(FEATURE_SETS[name].view(images))).rows


def _statistics(name: str, images: Planes) -> Iterator[NDArray[Any]]:
    features = FEATURE_SETS["histogram"]
    pair = _with_residual(features.view(images))
    yield FITNESS[name].statistics(features, [pair], np.arange(len(images), dtype=np.uint8))


def _processed(name: str, images: Planes) -> Iterator[NDArray[Any]]:
    rng = np.random.default_rng(0)
    return (PROCESSING[name](image, rng) for image in to_pixels(images))


def _with_residual(images: Planes) -> tuple[Planes, Planes]:
    return images, np.roll(images, 1, axis=3)


_RESULTS = {"filter": _filtered, "feature set": _features, "fitness": _statistics, "processing": _processed}


def _probes() -> Iterator[Planes]:
    """Grey and colour, small and larger: slopes under noise of four strengths, from faint to saturating."""
    for channels in (1, 3):
        for height, width in ((19, 23), (70, 66)):
            shape = 4, channels, height, width
            noise = np.frombuffer(hashlib.shake_128(b"probe").digest(int(np.prod(shape))), np.int8).reshape(shape)
            slope = 2 * np.add.outer(np.arange(height), np.arange(width))
            yield (slope + noise * np.array([1, 6, 30, 100])[:, None, None, None] // 64).clip(0, 255).astype(np.uint8)
