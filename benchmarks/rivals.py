"""Fit the rival detectors on the outer folds and keep their scores, because fitting them all takes an hour.

usage: python -m benchmarks.rivals SHARED [RIVAL...]
"""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import corpus

RIVALS = ("stego_cnn", "spam", "nss", "spectral", "cnn")
VALIDATION_STRIDE = 5


@dataclass(frozen=True)
class Scores:
    """One fitted detector's scores on its outer test fold, by set, and the threshold that it chose beforehand."""

    test: dict[str, np.ndarray]
    threshold: float
    seconds: float


def best_f1_threshold(clean: np.ndarray, attacked: np.ndarray) -> float:
    values = np.unique(np.r_[clean, attacked])
    cuts = (values[1:] + values[:-1]) / 2
    recall, fpr = ((scores[:, None] > cuts).mean(0) for scores in (attacked, clean))
    return float(cuts[np.argmax(2 * recall / (1 + recall + fpr))])


def rival_scores(shared: Path, rival: str, data: str, attacks: list[str], fold: int, most: int | None = None) -> Scores:
    """One detector fitted on `attacks` together, or on the first `most` examples, and scored on every set.

    A fifth of the training images is held back to choose the threshold.
    """
    path = corpus.CACHE / f"{rival}-{data}-{'+'.join(attacks)}-{fold}-{most or 'all'}.npz"
    if not path.exists():
        sets = {name: corpus.read(shared, data, name) for name in ["clean", *corpus.attack_names(shared, data)]}
        train = sets["clean"].train(fold), np.concatenate([sets[name].train(fold)[:most] for name in attacks])
        held = [np.arange(len(images)) % VALIDATION_STRIDE == 0 for images in train]
        fit = corpus.script(shared / "peers" / "detectors.py").DETECTORS[rival]
        began = time.process_time()
        score = fit(*(images[~mask] for images, mask in zip(train, held, strict=True)))
        seconds = time.process_time() - began
        threshold = best_f1_threshold(*(score(images[mask]) for images, mask in zip(train, held, strict=True)))
        tested = sets if len(attacks) > 1 else ["clean", *attacks]
        path.parent.mkdir(exist_ok=True)
        np.savez(path, threshold=threshold, seconds=seconds, **{name: score(sets[name].test(fold)) for name in tested})
    saved = dict(np.load(path))
    return Scores(threshold=float(saved.pop("threshold")), seconds=float(saved.pop("seconds")), test=saved)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or RIVALS:
        for dataset in corpus.DATA:
            for attack in corpus.laboratory_attacks(folder, dataset):
                for outer in range(corpus.OUTER_FOLDS):
                    result = rival_scores(folder, name, dataset, [attack], outer)
                    print(name, dataset, attack, outer, f"{result.seconds:.1f} s", flush=True)
