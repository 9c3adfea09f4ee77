"""How well likeness alone keeps versions of one original on one side of the split.

usage: python -m benchmarks.twins SHARED
"""

import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks import corpus
from benchmarks.tables import table
from sipts.images.dataset import make_dataset
from sipts.images.groups import find_groups

ATTACKED = 2000


def _anchors(*sets: object) -> tuple[list[np.ndarray], float]:
    """The group of each image of each set, the clean one first, and the processor time that grouping took."""
    blobs: dict[str, bytes] = {}
    datasets = [make_dataset(images, blobs) for images in sets]
    began = time.process_time()
    groups = find_groups(datasets, [n == 0 for n in range(len(sets))], blobs)
    return [groups.anchors[images] for images in groups.images], time.process_time() - began


def among_attacks(shared: Path) -> None:
    """The corpus names each attacked image after its original, which is in no set. Only ImageNet's share any."""
    rows = []
    for data in corpus.DATA:
        sets = [corpus.read(shared, data, name) for name in ["clean", *corpus.attack_names(shared, data)]]
        anchors, _ = _anchors(*(images.pixels for images in sets))
        by_name = [dict(zip(images.names, found, strict=True)) for images, found in zip(sets, anchors, strict=True)]
        together = [a[name] == b[name] for a, b in itertools.combinations(by_name, 2) for name in a.keys() & b.keys()]
        share = f"{np.mean(together):.3f}" if together else ""
        rows.append([data, len(together), share, np.bincount(np.hstack(anchors)).max()])
    table(["data", "true pairs", "share grouped", "largest group"], rows)


def _digits(digits: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Distinct look-alikes: the corpus's digits, each slightly turned, scaled and moved."""
    rng = np.random.default_rng(0)
    for start in range(0, count, ATTACKED):
        moves = np.eye(2, 3) + rng.normal(0, [0.1, 0.1, 0], (ATTACKED, 2, 3))
        moves[..., 2] = 14 - moves[..., :2].sum(2) * 14 + rng.normal(0, 1, (ATTACKED, 2))
        yield np.array([cv2.warpAffine(digits[(start + n) % len(digits)], m, (28, 28)) for n, m in enumerate(moves)])


def among_many(shared: Path) -> None:
    """Some of the clean digits get noise of random signs, at the strength of FGSM and of a minimal attack."""
    digits, rng, rows = corpus.read(shared, "mnist", "clean").pixels, np.random.default_rng(1), []
    originals = next(_digits(digits, ATTACKED))
    noisy = [
        (originals + rng.choice([-size, size], originals.shape)).clip(0, 255).astype(np.uint8) for size in (76, 20)
    ]
    for count in (10_000, 100_000, 1_000_000):
        (clean, *attacked), seconds = _anchors(_digits(digits, count), *noisy)
        shares = (f"{np.mean(found == clean[:ATTACKED]):.3f}" for found in attacked)
        rows.append([f"{count:,}", *shares, f"{seconds:.1f}"])
    table(["clean digits", "grouped, ±76 levels", "±20 levels", "CPU seconds"], rows)


if __name__ == "__main__":
    among_attacks(Path(sys.argv[1]))
    among_many(Path(sys.argv[1]))
