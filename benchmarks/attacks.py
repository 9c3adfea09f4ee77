"""How long `sipts attack` takes beside a plain batched PyTorch loop, and how often its attacks succeed.

usage: python -m benchmarks.attacks SHARED [speed] [success]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks import corpus
from benchmarks.tables import table
from benchmarks.victims import victim
from sipts.attacks.batch_attack import attack_batch
from sipts.attacks.catalogue import configure_attack
from sipts.attacks.classifier import logits, standardise
from sipts.attacks.generate import generate
from sipts.attacks.originals import Originals
from sipts.images.read import read
from sipts.pipeline import Pipeline

BATCH = {"mnist": 32, "cifar10": 32, "imagenet": 6}
"""As `sipts attack` makes them."""
TIMED_SECONDS = 20

SUCCESS = {
    "cifar10": (
        128,
        {"pgd": 4, "mbim": 4, "jpeg_pgd": 4, "di": 8, "ti": 8, "square": 8, "universal": None, "patch": None},
    ),
    "imagenet": (24, {"pgd": 2, "mbim": 2, "jpeg_pgd": 2, "di": 8, "ti": 8, "universal": 16, "patch": None}),
}
"""How many images are drawn, and each attack's bound in grey levels."""


def plain_loop(net: torch.nn.Module, pixels: np.ndarray, labels: np.ndarray, eps: float, steps: int) -> np.ndarray:
    """FGSM or PGD as a user would write it. It, too, checks the classifier before and after."""
    clean, classes = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255, torch.from_numpy(labels)
    with torch.no_grad():
        right = net(clean).argmax(1) == classes
    clean, classes = clean[right], classes[right]
    images = (clean + torch.empty_like(clean).uniform_(-eps, eps)).clamp(0, 1) if steps > 1 else clean
    for _ in range(steps):
        images = images.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(torch.nn.functional.cross_entropy(net(images), classes), images)
        images = images.detach() + min(eps, 2.5 * eps / steps) * gradient.sign()
        images = (clean + (images - clean).clamp(-eps, eps)).clamp(0, 1)
    levels = (images * 255).round()
    with torch.no_grad():
        return levels[net(levels / 255).argmax(1) != classes].byte().permute(0, 2, 3, 1).numpy()


def least_seconds(*functions: Callable[[], object]) -> np.ndarray:
    """Of processor time, with the functions taking turns so that each meets the same load."""
    rounds, end = [], time.process_time() + TIMED_SECONDS
    while len(rounds) < 3 or time.process_time() < end:
        rounds.append([])
        for function in functions:
            began = time.process_time()
            function()
            rounds[-1].append(time.process_time() - began)
    return np.min(rounds, axis=0)


def speed(shared: Path) -> None:
    def row(data: str, name: str, steps: int) -> list[str]:
        net, clean, rng = victim(shared, data), corpus.read(shared, data, "clean"), np.random.default_rng(0)
        chosen = rng.permutation(len(clean.pixels))[: BATCH[data]]
        pixels, labels = clean.pixels[chosen], clean.classes[chosen]
        ours, plain = least_seconds(
            partial(attack_batch, standardise(net), configure_attack(name, 8 / 255), pixels, labels, rng),
            partial(plain_loop, net, pixels, labels, 8 / 255, steps),
        )
        return [data, name, f"{ours * 1000:,.0f}", f"{plain * 1000:,.0f}", f"{ours / plain:.2f}"]

    rows = [row(data, name, steps) for data in BATCH for name, steps in (("fgsm", 1), ("pgd", 20))]
    table(["a batch of", "attack", "sipts, ms", "plain loop, ms", "ratio"], rows)


def success(shared: Path) -> None:
    def row(data: str, count: int, name: str, levels: int | None, out: Path) -> list[object]:
        net, clean = victim(shared, data), shared / "corpus" / data / "clean.zip"
        patterns = 2 if configure_attack(name).pattern_kind else None
        summary = generate(net, clean, name, out, eps=levels and levels / 255, patterns=patterns, limit=count)
        saved = Originals([image for batch in read(out) for image in batch.pixels], Pipeline())
        classes = [int(Path(source).parent.name) for batch in read(out) for source in batch.sources]
        survivors = np.sum(logits(net, saved.after_jpeg(75).prepared).argmax(1) != classes)
        return [data, name, levels or "default", summary.images - summary.misclassified, summary.kept, survivors]

    with tempfile.TemporaryDirectory() as folder:
        rows = [
            row(data, count, name, levels, Path(folder) / "attacked.zip")
            for data, (count, attacks) in SUCCESS.items()
            for name, levels in attacks.items()
        ]
    table(["images", "attack", "grey levels", "attacked", "kept", "still fool after JPEG 75"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[2:] or ("speed", "success"):
        {"speed": speed, "success": success}[part](Path(sys.argv[1]))
