from collections import defaultdict

import numpy as np
import pytest
import torch

from sipts.attacks import pattern_assignment, universal_patterns
from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.generate import generate
from sipts.images.chunks import sources
from sipts.images.dataset import make_dataset, patterns_of
from sipts.images.provenance_files import original_and_pattern
from sipts.images.split import FOLDS, TEST, split
from sipts.pipeline import Pipeline
from tests.attacks import tiny

PIXELS, LABELS = tiny.images(36)


def by_pattern(out):
    """For each pattern that the zip names, pairs of an attacked image and its original."""
    groups = defaultdict(list)
    for name, (image, link) in tiny.contents(out).items():
        groups[original_and_pattern(link)[1]].append((image, PIXELS[tiny.position(name)]))
    return list(groups.values())


def test_images_share_a_perturbation_exactly_when_the_zip_says_so(out):
    summary = generate(tiny.classifier(), PIXELS, "universal", out, labels=LABELS, eps="30/255", patterns=3)
    changes = [{(image.astype(int) - clean).tobytes() for image, clean in group} for group in by_pattern(out)]
    assert [len(each) for each in changes] == [1, 1, 1]
    assert len(set.union(*changes)) == summary.patterns == 3
    assert summary.kept >= 18


def test_a_patch_is_one_square_at_many_places(out):
    generate(tiny.classifier(), PIXELS, "patch", out, labels=LABELS, patterns=2)
    for group in by_pattern(out):
        corners, squares = set(), set()
        for image, clean in group:
            changed = np.argwhere((image != clean).any(axis=2))
            (top, left), (bottom, right) = changed.min(0), changed.max(0) + 1
            assert bottom - top == right - left <= tiny.SIDE / 2
            corners.add((top, left))
            squares.add(image[top:bottom, left:right].tobytes())
        assert len(squares) == 1 < len(corners)


def test_a_targeted_pattern_keeps_only_images_that_it_moved_to_its_class(out):
    generate(tiny.classifier(), PIXELS, "universal", out, labels=LABELS, targeted=True, patterns=2)
    for group in by_pattern(out):
        after, before = (logits(tiny.classifier(), to_floats(np.stack(x))).argmax(1) for x in zip(*group, strict=True))
        assert len(set(after)) == 1
        assert (after != before).all()


def test_a_pattern_is_never_trained_on_the_images_that_it_is_laid_on(out, monkeypatch):
    trained_on = {}

    def train(kind, classifier, images, *rest):
        values = universal_patterns.train(kind, classifier, images, *rest)
        trained_on[np.rint(values * 255).astype(int).tobytes()] = {image.seen.tobytes() for image in images}
        return values

    monkeypatch.setattr(pattern_assignment, "train", train)
    generate(tiny.classifier(), PIXELS, "universal", out, eps="30/255", patterns=2)
    for image, clean in (pair for group in by_pattern(out) for pair in group):
        assert to_floats(clean).tobytes() not in trained_on[(image.astype(int) - clean).transpose(2, 0, 1).tobytes()]


@pytest.mark.parametrize("name", ["universal", "patch"])
def test_patterns_suit_a_classifier_that_takes_any_size(out, name):
    any_size = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(tiny.SIDE), tiny.classifier())
    originals = tiny.enlarged(PIXELS, [(12, 12), (24, 24), (24, 36), (18, 18)])
    generate(any_size, originals, name, out, patterns=2)
    assert len({image.shape for image, _ in tiny.contents(out).values()}) > 1


def test_a_resumed_run_keeps_its_patterns(tmp_path, out, monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    generate(tiny.classifier(), PIXELS, "patch", tmp_path / "unbroken.zip", patterns=2)
    with pytest.raises(KeyboardInterrupt):
        generate(tiny.classifier(), PIXELS, "patch", out, patterns=2, progress=interrupt)
    monkeypatch.setattr(pattern_assignment, "train", lambda *arguments: pytest.fail("trained again"))
    generate(tiny.classifier(), PIXELS, "patch", out, patterns=2)
    assert out.read_bytes() == (tmp_path / "unbroken.zip").read_bytes()


def test_a_search_gives_each_pattern_one_part_and_loses_no_image(out):
    pixels, labels = tiny.images(120, seed=5)
    generate(tiny.classifier(), pixels, "universal", out, labels=labels, eps="30/255", pipeline=Pipeline(crop=12))
    blobs = {}
    clean, attacked = make_dataset(pixels, blobs), make_dataset(out, blobs)
    (clean_parts, parts), shared = split([clean, attacked], blobs), patterns_of(blobs, attacked)
    assert attacked.skipped == 0
    assert set(parts) == {*range(FOLDS), TEST}
    assert len(set(zip(shared, parts, strict=True))) == len(set(shared)) == 8
    assert np.array_equal(parts, clean_parts[list(map(tiny.position, sources(blobs, attacked.chunks[0])))])
