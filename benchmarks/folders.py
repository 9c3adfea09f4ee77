"""Folders of PNG files: writing one, decoding it as a plain script would, and importing it."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from sipts.threads import cores
from sipts_store import open_store
from sipts_store.importing import import_dataset


def write(folder: Path, images: np.ndarray, count: int) -> list[Path]:
    """Distinct images, made from the corpus by shifts and flips."""
    folder.mkdir()
    paths = [folder / f"{n}.png" for n in range(count)]
    for n, path in enumerate(paths):
        turn, image = divmod(n, len(images))
        shifted = np.roll(images[image], (turn // 2 % 8, turn // 16), (0, 1))
        cv2.imwrite(str(path), shifted[:, :: (-1) ** turn, ::-1])
    return paths


def decode(paths: list[Path]) -> None:
    def some(part: list[Path]) -> None:
        for path in part:
            cv2.imread(str(path), cv2.IMREAD_UNCHANGED)

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(some, (paths[n :: cores()] for n in range(cores()))))


def store(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as home, open_store(f"sqlite:///{home}/sipts.db") as store:
        import_dataset(store, folder)
