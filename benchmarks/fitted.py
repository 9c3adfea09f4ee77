"""Detectors fitted on the corpus's outer folds. They are kept, because fitting them all takes hours."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sipts
from benchmarks import corpus


def fit(
    shared: Path, data: str, attacks: list[str], fold: int, most: int | None = None, **settings: object
) -> sipts.Sipts:
    """On the outer training part as a user would give it, so a quarter of that is held back for its own report."""
    examples = {name: corpus.read(shared, data, name).train(fold)[:most] for name in attacks}
    model = sipts.search(corpus.read(shared, data, "clean").train(fold), examples, seed=fold, **settings).model
    return model.changed(key="0" * 64)  # A fixed key, so that the benchmark repeats.


def fitted(shared: Path, data: str, attacks: list[str], fold: int) -> sipts.Sipts:
    """With default settings. Any change to the library's code makes it anew."""
    path = corpus.CACHE / f"{_code_digest()}-{data}-{'+'.join(attacks)}-{fold}.sipts"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        fit(shared, data, attacks, fold).save(path)
    return sipts.load(path)


def kept(name: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """A rival's scores."""
    path = corpus.CACHE / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **compute())
    return dict(np.load(path))


@functools.cache
def _code_digest() -> str:
    sources = sorted(Path(sipts.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
