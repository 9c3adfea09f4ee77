"""Every interface on inputs that nothing was tuned to: odd sizes, mixed sizes and 12-megapixel photographs."""

import functools
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import httpx
import numpy as np

import sipts
from benchmarks import corpus, folders
from benchmarks.service import served
from benchmarks.tables import table
from benchmarks.timing import best_of, command

Size = Callable[[np.random.Generator], tuple[int, int]]

INPUTS: dict[str, tuple[int, Size]] = {
    "37×53": (8000, lambda rng: (37, 53)),
    "24 to 48, mixed": (8000, lambda rng: tuple(rng.integers(24, 49, 2))),
    "200 to 500, mixed": (240, lambda rng: tuple(rng.integers(200, 501, 2))),
    "4032×3024": (20, lambda rng: (3024, 4032)),
}
FITTED_VALUES, FEWEST = 40 << 20, 20
REQUESTS, CLIENTS = 1000, 4


def _cut(photos: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """A random window on a mosaic of photographs, so that no pixel is resampled."""
    rows, columns = (side // photos.shape[1] + 1 for side in size)
    mosaic = np.vstack([np.hstack(photos[rng.integers(len(photos), size=columns)]) for _ in range(rows)])
    top, left = (rng.integers(whole - side + 1) for whole, side in zip(mosaic.shape, size, strict=False))
    return mosaic[top : top + size[0], left : left + size[1]].copy()


def _post(url: str, paths: list[Path]) -> None:
    def some(part: list[Path]) -> None:
        with httpx.Client(trust_env=False, timeout=60) as client:
            for path in part:
                client.post(f"{url}/v1/detect", content=path.read_bytes()).raise_for_status()

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(some, (paths[n::CLIENTS] for n in range(CLIENTS))))


def _measure(images: list[np.ndarray], attacked: list[np.ndarray], scratch: Path) -> list[float]:
    """Nanoseconds of wall time for each value."""
    folder, saved = scratch / "images", scratch / "model.sipts"
    folder.mkdir()
    paths = [folder / f"{n}.png" for n in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        cv2.imwrite(str(path), image[..., ::-1])
    mean = np.mean([image.size for image in images])
    fitted = max(int(FITTED_VALUES / mean / 2), FEWEST)
    found = sipts.search(images[:fitted], {"attack": attacked[:fitted]}, population=8, generations=1, strict=True)
    found.model.save(saved)
    one = min(command("detect", saved, paths[0]).seconds for _ in range(2))
    with served(saved, scratch) as (url, _):
        posting = best_of(1, functools.partial(_post, url, paths[:REQUESTS])) / len(paths[:REQUESTS])
    whole = (
        best_of(1, functools.partial(folders.decode, paths)),
        best_of(1, functools.partial(found.model.score, images)),
        (command("detect", saved, folder, "--json").seconds - one) * len(paths) / (len(paths) - 1),
        best_of(1, functools.partial(folders.store, folder)),
    )
    each = found.search_seconds / found.image_evaluations, *(seconds / len(images) for seconds in whole), posting
    return [seconds / mean * 1e9 for seconds in each]


def shapes(shared: Path) -> None:
    sources, rows = [corpus.read(shared, "imagenet", name).pixels for name in ("clean", "fgsm")], []
    for title, (count, size) in INPUTS.items():
        rng = np.random.default_rng(0)
        images, attacked = ([_cut(photos, size(rng), rng) for _ in range(count)] for photos in sources)
        with tempfile.TemporaryDirectory() as scratch:
            rows.append([f"{count:,} of {title}", *(f"{ns:.1f}" for ns in _measure(images, attacked, Path(scratch)))])
    table(["nanoseconds a value", "search", "decoding alone", "score", "detect", "import", "HTTP"], rows)
