import cv2
import numpy as np
import pytest

from sipts.images.batch import Batch, digest
from sipts.images.dataset import make_dataset
from sipts.images.groups import find_groups
from sipts.images.split import FOLDS, TEST, UNUSED, split


def parts_of(*sets, seed=0, earlier=()):
    blobs = {}
    old = [([make_dataset(images, blobs) for images in old_sets], old_seed) for old_sets, old_seed in earlier]
    return split([make_dataset(images, blobs) for images in sets], blobs, seed, old)


def dense(images, eps, seed=0):
    return (images + np.random.default_rng(seed).choice([-eps, eps], images.shape)).clip(0, 255).astype(np.uint8)


def sparse(images, seed=0):
    return np.where(np.random.default_rng(seed).random(images.shape) < 0.03, np.uint8(255), images)


def strokes(count, points):
    """White pen strokes on black. Those of two points are as alike as handwritten ones are."""
    images = np.zeros((count, 28, 28, 1), np.uint8)
    for image, path in zip(images, np.random.default_rng(0).integers(64, 384, (count, points, 2)), strict=True):
        cv2.polylines(image, [path.astype(np.int32)], False, 255, 2, cv2.LINE_AA, shift=4)
    return images


def test_a_quarter_is_held_out_and_folds_are_even(photos):
    (parts,) = parts_of(photos(2000, 8, 8))
    assert np.allclose(np.bincount(parts) / 2000, [0.15] * FOLDS + [0.25], atol=0.03)


def test_only_content_and_seed_matter(photos):
    clean, attacked = photos(150), dense(photos(150, seed=1), 8)
    parts = parts_of(clean, attacked)
    backwards = parts_of(clean[::-1], attacked[::-1])
    assert all(np.array_equal(a, b[::-1]) for a, b in zip(parts, backwards, strict=True))
    assert np.array_equal(parts_of(clean[:70], sparse(clean))[0], parts[0][:70])
    assert not np.array_equal(parts_of(clean, seed=1)[0], parts[0])


@pytest.mark.parametrize("count", [20, 400])
@pytest.mark.parametrize(("kind", "eps"), [("photos", 1), ("photos", 16), ("strokes", 76)])
def test_twins_share_a_part(photos, kind, eps, count):
    originals = photos(count) if kind == "photos" else strokes(count, 5)
    clean, first, second = parts_of(originals, dense(originals, eps), sparse(originals))
    assert (first == clean).mean() > 0.98
    assert (second == clean).mean() > 0.98


def test_attacks_on_an_absent_original_share_a_part(photos):
    originals = photos(200, seed=1)
    mixed = [dense(originals, 4, seed) for seed in range(3)]
    _, one_set, other_set = parts_of(photos(200), mixed, sparse(originals))
    assert (one_set.reshape(3, -1) == other_set).all()


def test_look_alikes_do_not_chain():
    images, blobs = strokes(1500, 2), {}
    datasets = [make_dataset(part, blobs) for part in (images[:500], dense(images[500:1000], 76), images[1000:])]
    assert np.bincount(find_groups(datasets, [True, False, False], blobs).anchors).max() < 30


def test_declared_originals_link_images_that_look_nothing_alike(photos):
    originals = photos(60)

    def declared(images):
        return Batch(images, ["x"] * 60, originals=[digest(image) for image in originals])

    (expected,) = parts_of(originals)
    _, first, second = parts_of(originals[:30], declared(photos(60, seed=1)), declared(photos(60, seed=2)))
    assert np.array_equal(first, expected)
    assert np.array_equal(second, expected)


def test_repeats_and_failed_attacks_are_unused(photos):
    images = photos(30)
    attacked = dense(images, 8)
    clean, first, second = parts_of([images, images[:2]], [images[:3], attacked], attacked)
    assert np.flatnonzero(clean == UNUSED).tolist() == [30, 31]
    assert np.flatnonzero(first == UNUSED).tolist() == [0, 1, 2]
    assert np.array_equal(first[3:], second)


def test_identical_thumbnails_are_no_trouble():
    images = np.zeros((255, 64, 64, 1), np.uint8)
    images[:, 0, 0, 0] = np.arange(255)
    assert all((parts != UNUSED).all() for parts in parts_of(images[:100], images[100:]))


def test_what_trained_earlier_is_never_tested(photos):
    clean, originals = photos(200), photos(200, seed=1)
    old_sets = (clean, dense(originals, 8))
    old = np.concatenate(parts_of(*old_sets, seed=1))
    plain = np.concatenate(parts_of(clean, sparse(originals)))
    new = np.concatenate(parts_of(clean, sparse(originals), earlier=[(old_sets, 1)]))
    assert (plain[old < FOLDS] == TEST).any()
    assert (new[old < FOLDS] < FOLDS).all()
    assert (new == TEST).any()
    assert np.array_equal(np.concatenate(parts_of(*old_sets, seed=1, earlier=[(old_sets, 1)])), old)
