"""The reference corpus and its rivals, read from a folder that the caller names."""

import functools
import importlib.util
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

DATA = ("cifar10", "imagenet", "mnist")
OUTER_FOLDS = 3
CACHE = Path(".benchmark-cache")
PATTERN_RUNS = 831, 886, 934
"""From the first of these ImageNet originals on, neighbours share a universal perturbation and a patch. A run holds
two of each, and is one fold."""


@dataclass(frozen=True)
class Labelled:
    """One zip of the corpus: N×H×W×C RGB pixels, names, true classes, and the outer fold of each image."""

    pixels: np.ndarray
    names: list[str]
    classes: np.ndarray
    folds: np.ndarray

    def train(self, fold: int) -> np.ndarray:
        return self.pixels[self.folds != fold]

    def test(self, fold: int) -> np.ndarray:
        return self.pixels[self.folds == fold]


@functools.cache
def read(shared: Path, data: str, name: str) -> Labelled:
    """Folds follow the file name, which is the original's index, so attacks on one original share a fold."""
    with zipfile.ZipFile(shared / "corpus" / data / f"{name}.zip") as archive:
        names = archive.namelist()
        images = [cv2.imdecode(np.frombuffer(archive.read(n), np.uint8), cv2.IMREAD_UNCHANGED) for n in names]
    folds = np.array([zlib.crc32(n.encode()) % OUTER_FOLDS for n in names])
    if data == "imagenet":
        runs = np.searchsorted(PATTERN_RUNS, [int(Path(n).stem) for n in names], side="right")
        folds = np.where(runs, runs - 1, folds)
    return Labelled(
        pixels=np.stack([np.atleast_3d(image)[..., ::-1] for image in images]),
        names=names,
        classes=np.array([int(n.split("/")[0]) for n in names]),
        folds=folds,
    )


def attack_names(shared: Path, data: str) -> list[str]:
    return sorted(path.stem for path in (shared / "corpus" / data).glob("*.zip") if path.stem != "clean")


def laboratory_attacks(shared: Path, data: str) -> list[str]:
    """Those that are made for one image and one classifier. `photos` measures the others."""
    return [name for name in attack_names(shared, data) if name not in ("di", "ti", "vit", "universal", "patch")]


def script(path: Path) -> ModuleType:
    """Import one of the reference scripts, such as the rival detectors."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
