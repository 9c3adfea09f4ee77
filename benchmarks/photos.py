"""Attacks on photographs, after the processing that uploads get, against cosine_mlp on the same outer folds.

usage: python -m benchmarks.photos SHARED [PART...]    parts: together left_out elsewhere
       python -m benchmarks.photos SHARED sources FOLDER...
"""

import functools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import corpus
from benchmarks.fitted import fitted, kept
from benchmarks.tables import table
from benchmarks.uploading import ENCODINGS, processed_copies, threshold_for
from sipts.images.preparing import prepare
from sipts.images.read import Source, read
from sipts.pipeline import Pipeline

FOLDS = range(corpus.OUTER_FOLDS)
TRANSFERRED = ["di", "ti", "vit", "universal"]

Scores = dict[str, np.ndarray]
"""By set and processing, as in "pgd/JPEG 75", for all the outer test folds together."""


@functools.cache
def _test_images(shared: Path, fold: int) -> dict[str, np.ndarray]:
    sets = {name: corpus.read(shared, "imagenet", name).test(fold) for name in ["clean", *_attacks(shared)]}
    images = {f"{name}/{how}": encode(sets[name]) for name in sets for how, encode in ENCODINGS.items()}
    return images | {f"clean/{kind}": copies for kind, copies in processed_copies(sets["clean"]).items()}


def _attacks(shared: Path, without: str | None = None) -> list[str]:
    return [name for name in corpus.attack_names(shared, "imagenet") if name != without]


def _pooled(folds: list[Scores]) -> Scores:
    return {name: np.concatenate([fold[name] for fold in folds]) for name in folds[0]}


def _ours(shared: Path, without: str | None = None, folds: range = FOLDS) -> Scores:
    """Less each SIPTS's own threshold."""
    models = {fold: fitted(shared, "imagenet", _attacks(shared, without), fold) for fold in folds}
    return _pooled([_scored(shared, fold, model.score, model.threshold) for fold, model in models.items()])


def _rivals(shared: Path, without: str | None = None, folds: range = FOLDS) -> Scores:
    """It is spared the attacks that it cannot see, which would only be noise in its training."""

    def scores(fold: int) -> Scores:
        attacks = {name: corpus.read(shared, "imagenet", name).train(fold) for name in _attacks(shared, without)}
        del attacks["patch"], attacks["jsma"], attacks["bim"]
        fit = corpus.script(shared / "peers" / "cosine_mlp.py").fit
        return _scored(shared, fold, fit(corpus.read(shared, "imagenet", "clean").train(fold), attacks))

    return _pooled([kept(f"cosine_mlp-without-{without}-{fold}", functools.partial(scores, fold)) for fold in folds])


def _scored(shared: Path, fold: int, score: Callable[[np.ndarray], np.ndarray], threshold: float = 0) -> Scores:
    return {name: score(images) - threshold for name, images in _test_images(shared, fold).items()}


def _rates(ours: Scores, rival: Scores) -> dict[str, dict[str, float]]:
    """For each detector and way to set its threshold, the share of each set that is flagged."""

    def rates(scores: Scores, threshold: float) -> dict[str, float]:
        return {name: float((values > threshold).mean()) for name, values in scores.items()}

    def budgeted(scores: Scores, only: Mapping[str, object] | None = None) -> dict[str, float]:
        clean = {name[6:]: values for name, values in scores.items() if name.startswith("clean/")}
        return rates(scores, threshold_for({kind: clean[kind] for kind in only or clean}))

    return {
        "sipts, own threshold": rates(ours, 0),
        "sipts": budgeted(ours),
        "cosine_mlp": budgeted(rival),
        "cosine_mlp, encodings only": budgeted(rival, ENCODINGS),
    }


def _misses(rates: dict[str, float], attacks: list[str]) -> float:
    return 1 - float(np.mean([rates[f"{attack}/{how}"] for attack in attacks for how in ENCODINGS]))


def together(shared: Path) -> None:
    found = _rates(_ours(shared), _rivals(shared))
    rows = [
        [attack, *(" ".join(f"{rates[f'{attack}/{how}']:.2f}" for how in ENCODINGS) for rates in found.values())]
        for attack in _attacks(shared)
    ]
    misses = [f"misses of {', '.join(TRANSFERRED)}", *(f"{_misses(r, TRANSFERRED):.3f}" for r in found.values())]
    table([f"recall: {', '.join(ENCODINGS)}", *found], [*rows, misses])
    kinds = [name for name in found["sipts"] if name.startswith("clean/")]
    table(["false positives", *found], [[k[6:], *(f"{rates[k]:.1%}" for rates in found.values())] for k in kinds])


def left_out(shared: Path) -> None:
    """On the first outer fold alone, since each fit takes minutes."""
    found = {a: _rates(_ours(shared, a, FOLDS[:1]), _rivals(shared, a, FOLDS[:1])) for a in TRANSFERRED}
    misses = {attack: [_misses(rates, [attack]) for rates in found[attack].values()] for attack in found}
    rows = {**misses, "mean": np.mean(list(misses.values()), axis=0)}
    table(["misses of one left out", *found["di"]], [[name, *(f"{x:.3f}" for x in row)] for name, row in rows.items()])


def _flagged(shared: Path, images: Source) -> str:
    flags = np.array([fitted(shared, "imagenet", _attacks(shared), fold).predict(images) for fold in FOLDS])
    return f"{flags.mean():.1%}"


def _pixels(path: Path) -> list[np.ndarray]:
    return [np.broadcast_to(image, (*image.shape[:2], 3)) for batch in read(path) for image in batch.pixels]


def elsewhere(shared: Path) -> None:
    """Other people's images, which nothing was fitted or tuned on."""
    sets = {path.stem: np.array(_pixels(path)) for path in sorted((shared / "corpus" / "elsewhere").glob("*.zip"))}
    rows = [[name, len(x), *(_flagged(shared, encode(x)) for encode in ENCODINGS.values())] for name, x in sets.items()]
    table(["flagged", "images", *ENCODINGS], rows)


def sources(shared: Path, *folders: str) -> None:
    """Clean photographs of any size."""
    smooth, aliased = (Pipeline(resize=256, crop=224, interpolation=how) for how in ("bilinear", "opencv-linear"))

    def dithered(image: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(image).convert("P").convert("RGB"))

    changes: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "shrunk": functools.partial(prepare, smooth),
        "shrunk with no anti-aliasing": functools.partial(prepare, aliased),
        "dithered, then shrunk": lambda image: prepare(smooth, dithered(image)),
        "shrunk, then dithered": lambda image: dithered(prepare(smooth, image)),
    }
    sets = {Path(folder).name: _pixels(Path(folder)) for folder in folders}
    rows = [[name, len(x), *(_flagged(shared, list(map(f, x))) for f in changes.values())] for name, x in sets.items()]
    table(["flagged", "images", *changes], rows)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (together, left_out, elsewhere)}
    if sys.argv[2:3] == ["sources"]:
        sources(Path(sys.argv[1]), *sys.argv[3:])
    else:
        for part in sys.argv[2:] or PARTS:
            PARTS[part](Path(sys.argv[1]))
