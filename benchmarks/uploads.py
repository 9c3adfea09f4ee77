"""Attacks on uploaded files, which are made through a resize and a crop, and are encoded before them.

usage: python -m benchmarks.uploads SHARED PHOTOS    PHOTOS is a folder of 1,000 full-size ImageNet photographs
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import sipts
from benchmarks import corpus
from benchmarks.tables import table
from benchmarks.uploading import ENCODINGS, processed_copies, threshold_for
from benchmarks.victims import victim
from sipts.attacks.generate import generate
from sipts.images.read import read
from sipts.pipeline import Pipeline

PIPELINE = Pipeline(resize=256, crop=224)
ATTACKS = "fgsm", "pgd"
PARTS = {"clean": slice(400), "attacked": slice(400, 600), "test": slice(600, 850), "test-attacked": slice(850, 1000)}


def originals(photos: Path) -> dict[str, list[np.ndarray]]:
    """Shuffled into four parts, and scaled to a short side of 256 to 400 pixels."""
    rng, paths = np.random.default_rng(0), sorted(path for path in photos.rglob("*") if path.suffix.lower() == ".jpeg")

    def scaled(path: Path) -> np.ndarray:
        image = Image.open(path).convert("RGB")
        size = Pipeline(resize=int(rng.integers(256, 401))).resized(image.height, image.width)
        return np.array(image.resize(size[::-1], Image.Resampling.LANCZOS))

    images = [scaled(paths[n]) for n in rng.permutation(len(paths))]
    return {name: images[part] for name, part in PARTS.items()}


def attacked(shared: Path, images: list[np.ndarray], part: str, attack: str) -> Path:
    if not (path := corpus.CACHE / f"uploads-{part}-{attack}.zip").exists():
        path.parent.mkdir(exist_ok=True)
        generate(victim(shared, "imagenet"), images, attack, path, pipeline=PIPELINE, eps="8/255")
    return path


def main(shared: Path, photos: Path) -> None:
    parts = originals(photos)
    training = {attack: attacked(shared, parts["attacked"], "training", attack) for attack in ATTACKS}
    model = sipts.search(parts["clean"], training).model
    clean = {how: encode(parts["test"]) for how, encode in ENCODINGS.items()} | processed_copies(parts["test"])
    harmless = {kind: model.score(images) for kind, images in clean.items()}
    scores = {}
    for attack in ATTACKS:
        images = [x for batch in read(attacked(shared, parts["test-attacked"], "test", attack)) for x in batch.pixels]
        scores[attack] = [model.score(encode(images)) for encode in ENCODINGS.values()]
    for title, threshold in {"own threshold": model.threshold, "at the budgets": threshold_for(harmless)}.items():
        rows = [[attack, *(f"{(each > threshold).mean():.2f}" for each in scores[attack])] for attack in ATTACKS]
        rates = {kind: (values > threshold).mean() for kind, values in harmless.items()}
        table([title, *ENCODINGS], [*rows, ["false positives", *(f"{rates[how]:.1%}" for how in ENCODINGS)]])
        print(f"The most under any processing: {max(rates.values()):.1%}, for {max(rates, key=rates.get)}.\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
