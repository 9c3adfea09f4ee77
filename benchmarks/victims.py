"""The corpus's classifiers, and its images in the form that the attacks read."""

from pathlib import Path

import numpy as np
import torch

from benchmarks import corpus
from sipts.attacks.dataset import Example, write_dataset


def victim(shared: Path, data: str) -> torch.nn.Module:
    return getattr(corpus.script(shared / "corpus" / "victims" / "victims.py"), data)().requires_grad_(False)


def as_zip(path: Path, pixels: np.ndarray, classes: np.ndarray) -> Path:
    write_dataset(path, (Example(f"{classes[n]}/{n}.png", image) for n, image in enumerate(pixels)))
    return path
