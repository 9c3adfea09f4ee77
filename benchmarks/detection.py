"""Detection quality against the rivals, on the same outer folds, so that every image is tested once.

usage: python -m benchmarks.detection SHARED [PART...]    parts: single few together unseen tolerance

Ours is given each outer training part as a user would give it, and so holds a quarter back for its own report.
The rivals hold back a fifth for their threshold. Rivals' scores are kept in .benchmark-cache.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import corpus
from benchmarks.fitted import fit, fitted
from benchmarks.rivals import RIVALS, Scores, rival_scores
from benchmarks.tables import table
from sipts import metrics
from sipts.images.processing import brighten, resave, rescale

FOLDS = range(corpus.OUTER_FOLDS)
FAMILIES = {
    "L∞ sign attacks": ["bim", "fgsm", "mim", "pgd"],
    "DeepFool and CW": ["cw", "deepfool"],
    "sparse attacks": ["jsma", "localsearch"],
    "HopSkipJump": ["hopskipjump"],
}


def our_scores(
    shared: Path, data: str, attacks: list[str], fold: int, most: int | None = None, **settings: object
) -> Scores:
    began = time.process_time()
    model = fit(shared, data, attacks, fold, most, strict=True, **settings)
    seconds = time.process_time() - began
    tested = ["clean", *(corpus.attack_names(shared, data) if len(attacks) > 1 else attacks)]
    return Scores(
        {name: model.score(corpus.read(shared, data, name).test(fold)) for name in tested}, model.threshold, seconds
    )


def flags(folds: list[Scores], name: str) -> np.ndarray:
    return np.concatenate([fold.test[name] > fold.threshold for fold in folds])


def errors(folds: list[Scores], attack: str) -> np.ndarray:
    """1 − F1 on all images, then on 1,000 resamples of them, which are the same for every detector."""
    rng = np.random.default_rng(0)
    fpr, recall = (
        np.r_[x.mean(), x[rng.integers(len(x), size=(1000, len(x)))].mean(1)]
        for x in (flags(folds, "clean"), flags(folds, attack))
    )
    return 1 - metrics.balanced_f1(recall, fpr)


def recall_at_1(folds: list[Scores], attack: str) -> float:
    """At 1% of each outer test fold's clean images, for ours and the rivals alike."""
    return float(np.mean([metrics.recall_at(fold.test["clean"], fold.test[attack], 0.01) for fold in folds]))


def auc(folds: list[Scores], attack: str) -> float:
    return float(np.mean([metrics.auc(fold.test["clean"], fold.test[attack]) for fold in folds]))


def percent(samples: np.ndarray) -> str:
    low, high = np.percentile(samples[1:], [2.5, 97.5])
    return f"{100 * samples[0]:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def compare(
    shared: Path, data: str, attacks: list[str], rivals: tuple[str, ...], most: int | None = None, outer: range = FOLDS
) -> None:
    """One detector an attack, each at the threshold that it chose for the best F1."""
    scores = {"sipts": {a: [our_scores(shared, data, [a], f, most, best_f1=True) for f in outer] for a in attacks}}
    scores |= {r: {a: [rival_scores(shared, r, data, [a], f, most) for f in outer] for a in attacks} for r in rivals}
    error = {name: {a: errors(folds, a) for a, folds in by_attack.items()} for name, by_attack in scores.items()}
    for by_attack in error.values():
        by_attack["mean"] = np.mean(list(by_attack.values()), axis=0)
    table(
        [f"{data}: F1", *scores, "sipts − stego_cnn, points (95%)"],
        [
            [a, *(f"{1 - e[a][0]:.3f}" for e in error.values()), percent(error["stego_cnn"][a] - error["sipts"][a])]
            for a in [*attacks, "mean"]
        ],
    )
    table(
        [f"{data}: means", "error", "sipts − rival F1, points (95%)", "recall at 1%", "AUC", "CPU seconds to fit"],
        [
            [
                name,
                f"{error[name]['mean'][0]:.2%}",
                percent(error[name]["mean"] - error["sipts"]["mean"]) if name != "sipts" else "",
                f"{np.mean([recall_at_1(folds, a) for a, folds in by_attack.items()]):.3f}",
                f"{np.mean([auc(folds, a) for a, folds in by_attack.items()]):.4f}",
                f"{np.mean([f.seconds for folds in by_attack.values() for f in folds]):.1f}",
            ]
            for name, by_attack in scores.items()
        ],
    )


def single(shared: Path) -> None:
    for data in corpus.DATA:
        compare(shared, data, corpus.laboratory_attacks(shared, data), RIVALS)


def few(shared: Path) -> None:
    """Only 50 attacked examples, on the first outer fold."""
    for data in ("cifar10", "imagenet"):
        compare(shared, data, corpus.laboratory_attacks(shared, data), ("stego_cnn",), most=50, outer=FOLDS[:1])


def _both(shared: Path, attacks: list[str]) -> tuple[list[Scores], list[Scores]]:
    ours = [our_scores(shared, "cifar10", attacks, fold) for fold in FOLDS]
    return ours, [rival_scores(shared, "stego_cnn", "cifar10", attacks, fold) for fold in FOLDS]


def _recall_table(title: str, recalls: dict[str, list[float]]) -> None:
    rows = {**recalls, "mean": np.mean(list(recalls.values()), axis=0)}
    table([title, "sipts", "stego_cnn"], [[name, *(f"{x:.3f}" for x in row)] for name, row in rows.items()])


def together(shared: Path) -> None:
    attacks = corpus.attack_names(shared, "cifar10")
    both = _both(shared, attacks)
    seconds = [np.mean([fold.seconds for fold in folds]) for folds in both]
    print(f"A fit takes sipts {seconds[0]:.0f} CPU seconds, and stego_cnn {seconds[1]:.0f}.\n")
    _recall_table("all nine: recall at 1%", {a: [recall_at_1(folds, a) for folds in both] for a in attacks})
    recall = np.mean([flags(both[0], attack).mean() for attack in attacks])
    print(f"At its own threshold sipts flags {flags(both[0], 'clean').mean():.2%} and has a recall of {recall:.3f}.\n")


def unseen(shared: Path) -> None:
    recalls = {}
    for family, left_out in FAMILIES.items():
        both = _both(shared, [a for a in corpus.attack_names(shared, "cifar10") if a not in left_out])
        recalls[family] = [float(np.mean([recall_at_1(folds, a) for a in left_out])) for folds in both]
    _recall_table("left out: recall at 1%", recalls)


def _noisy(image: np.ndarray, deviation: float) -> np.ndarray:
    noise = np.random.default_rng(int(image.sum())).normal(0, deviation, image.shape)
    return np.rint(image + noise).clip(0, 255).astype(np.uint8)


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nothing": lambda image: image,
    **{f"JPEG {quality}": partial(resave, quality=quality) for quality in (70, 75, 80, 85, 90, 95)},
    **{f"bilinear resize ×{scale} and back": partial(rescale, scale=scale) for scale in (0.5, 0.75, 1.25, 2)},
    **{f"bicubic resize ×{k} and back": partial(rescale, scale=k, interpolation=cv2.INTER_CUBIC) for k in (0.75, 1.5)},
    **{f"brightness ×{gain}": partial(brighten, gain=gain) for gain in (0.8, 0.9, 1.1, 1.2)},
    "brightness +20": partial(brighten, gain=1, offset=20),
    **{f"sensor noise σ {deviation}": partial(_noisy, deviation=deviation) for deviation in (1, 2, 5)},
    "sharpening": lambda image: cv2.addWeighted(image, 1.5, cv2.GaussianBlur(image, (0, 0), 1), -0.5, 0),
}


def tolerance(shared: Path) -> None:
    """The default nine-attack SIPTS at its own threshold, on changes at strengths that it was not fitted on."""
    import torch

    sets = {name: corpus.read(shared, "cifar10", name) for name in ["clean", *corpus.attack_names(shared, "cifar10")]}
    clean = sets.pop("clean")
    models = [fitted(shared, "cifar10", list(sets), fold) for fold in FOLDS]

    def flagged(pixels: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return np.choose(folds, [model.predict(pixels) for model in models])

    rates = {name: flagged(np.array(list(map(f, clean.pixels))), clean.folds).mean() for name, f in CHANGES.items()}
    table(["change to clean images", "flagged"], [[name, f"{rate:.1%}"] for name, rate in rates.items()])

    victim = corpus.script(shared / "corpus" / "victims" / "victims.py").cifar10().requires_grad_(False)
    rows, recalls = [], []
    for name, attacked in sets.items():
        recalls.append(flagged(attacked.pixels, attacked.folds).mean())
        rows.append([name, f"{recalls[-1]:.3f}"])
        for quality in (90, 75):
            saved = np.array([resave(image, quality) for image in attacked.pixels])
            fools = victim(torch.from_numpy(saved).permute(0, 3, 1, 2) / 255).argmax(1).numpy() != attacked.classes
            rows[-1].append(f"{flagged(saved, attacked.folds)[fools].mean():.2f} of the {fools.mean():.0%} left")
    header = ["attack", "recall", "on those that still fool after JPEG 90", "after JPEG 75"]
    table(header, [*rows, ["mean", f"{np.mean(recalls):.3f}", "", ""]])


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (single, few, together, unseen, tolerance)}
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
