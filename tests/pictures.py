"""Small synthetic photographs and attacks on them."""

import functools

import cv2
import numpy as np
from hypothesis import strategies as st

import sipts

SHORT = {"population": 6, "generations": 2}
QUICK = SHORT | {"features": ["texture"], "copies": 1}
"""With no network to train."""


def photos(count, seed=0, height=20, width=20, channels=3):
    """Smooth, with correlated channels, as photographs are."""
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(30, 200, (count, 5, 5, 1)) + rng.uniform(0, 25, (count, 5, 5, channels))
    smooth = np.array([cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC) for image in coarse])
    return np.rint(smooth).clip(0, 255).astype(np.uint8).reshape(count, height, width, channels)


def dense(images, seed=0, strength=4):
    signs = np.random.default_rng(seed).choice([-strength, strength], images.shape)
    return (images + signs).clip(0, 255).astype(np.uint8)


def faint(images, seed=0):
    """So weak that the classes overlap."""
    rng = np.random.default_rng(seed)
    changes = rng.choice([-1, 1], images.shape) * (
        rng.random(images.shape) < rng.uniform(0, 0.2, (len(images), 1, 1, 1))
    )
    return (images + changes).clip(0, 255).astype(np.uint8)


def sparse(images, seed=0):
    rng, out = np.random.default_rng(seed), images.copy()
    for image in out:
        image[rng.integers(image.shape[0], size=4), rng.integers(image.shape[1], size=4)] = 255
    return out


@functools.cache
def example():
    """Clean images, two attacks, and the result of a search on them."""
    clean, attacks = photos(400), {"dense": dense(photos(120, 1)), "sparse": sparse(photos(120, 2))}
    return clean, attacks, sipts.search(clean, attacks, copies=2, **SHORT)


@st.composite
def planes(draw, channels=(1, 3)):
    """N×C×H×W images of awkward sizes, from flat to saturated."""
    sides = st.integers(1, 40) | st.sampled_from([129, 517])
    shape = draw(st.integers(1, 3)), draw(st.sampled_from(channels)), draw(sides), draw(sides)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return (
        rng.normal(draw(st.sampled_from([0, 128, 250])), draw(st.sampled_from([1, 8, 40, 400])), shape)
        .clip(0, 255)
        .astype(np.uint8)
    )
