"""Speed through the library and the command line, each against its rival in the same run.

usage: python -m benchmarks.speed SHARED [PART...]    parts: paper default scoring files http start shapes kernels
"""

import functools
import json
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import sipts
from benchmarks import corpus, folders
from benchmarks.fitted import fitted
from benchmarks.service import http
from benchmarks.shapes import shapes
from benchmarks.tables import table
from benchmarks.timing import Run, best_of, command, python
from sipts.features.colour_bands import colour_bands
from sipts.features.histogram import whole_block
from sipts.features.texture import texture
from sipts.filters import all_filters
from sipts.filters.colour import luminance
from sipts.filters.linear import predict
from sipts.genetic.breeders import PAPER_FILTERS
from sipts.images.read import read
from sipts.kernels import to_planes
from sipts.threads import cores


def _zip(shared: Path, data: str, name: str) -> Path:
    return shared / "corpus" / data / f"{name}.zip"


def _search(shared: Path, data: str, attacks: list[str], *options: object) -> Run:
    named = [f"--attack={name}={_zip(shared, data, name)}" for name in attacks]
    return command("search", "--clean", _zip(shared, data, "clean"), *named, "--json", *options)


def _rate(run: Run) -> float:
    result = json.loads(run.output)
    return result["image_evaluations"] / result["search_seconds"]


@functools.cache
def _plain_search(shared: Path, data: str) -> Run:
    return python(shared / "peers" / "plain_search.py", _zip(shared, data, "clean"), _zip(shared, data, "fgsm"))


def _plain_rate(shared: Path, data: str, codes: list[tuple[int, ...]]) -> float:
    plain = sys.modules["plain_search"] = corpus.script(shared / "peers" / "plain_search.py")
    for name in ("clean", "fgsm"):
        images = plain.read_zip(_zip(shared, data, name))
        plain.SETS.append([x if x.ndim == 2 else cv2.transform(x, plain.GREY) for x in images])
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        began = time.perf_counter()
        pool.map(plain.fitness, codes, 1)
        return len(codes) * sum(map(len, plain.SETS)) / (time.perf_counter() - began)


def paper(shared: Path) -> None:
    """(Sequence, image) pairs really computed a second, storage included."""
    rng = random.Random(0)
    drawn = (tuple(code for code in rng.choices(range(8), k=4) if code) for _ in range(100))
    codes = sorted(set(drawn) - {()})
    listed = [f"--start-with={' > '.join(PAPER_FILTERS[code - 1] for code in sequence)}" for sequence in codes]
    _search(shared, "mnist", ["fgsm"], "--method=paper", "--generations=1")
    rows = []
    for data in corpus.DATA:
        plain, ours = _plain_search(shared, data), _search(shared, data, ["fgsm"], "--method=paper")
        theirs, found = json.loads(plain.output), json.loads(ours.output)
        rates = theirs["image_evaluations_per_second"], _rate(ours)
        work = f"{theirs['evaluations']} in {plain.seconds:.1f} s", f"{found['evaluations']} in {ours.seconds:.1f} s"
        rows.append([data, "a whole search", *(f"{r:,.0f}" for r in rates), f"{rates[1] / rates[0]:.1f}×", *work])
        ours = _search(
            shared, data, ["fgsm"], "--method=paper", "--generations=1", f"--population={len(codes)}", *listed
        )
        rates = _plain_rate(shared, data, codes), _rate(ours)
        rows.append([data, f"{len(codes)} fixed", *(f"{r:,.0f}" for r in rates), f"{rates[1] / rates[0]:.1f}×", "", ""])
    table(["data", "sequences", "plain, images/s", "sipts", "ratio", "plain: sequences, wall time", "sipts"], rows)


def default(shared: Path) -> None:
    """From zip files to a saved SIPTS, against one fit of the rival on the same images, already in memory."""
    cnn = corpus.script(shared / "peers" / "detectors.py").stego_cnn
    mlp = corpus.script(shared / "peers" / "cosine_mlp.py").fit
    rivals = {
        "cifar10": ("stego_cnn", lambda clean, attacks: cnn(clean, np.concatenate(list(attacks.values())))),
        "imagenet": ("cosine_mlp", mlp),
    }
    _search(shared, "cifar10", ["cw"], "--generations=1", "--copies=1")
    rows = []
    for data, (rival, fit) in rivals.items():
        attacks = {name: corpus.read(shared, data, name).pixels for name in corpus.attack_names(shared, data)}
        began = time.perf_counter()
        fit(corpus.read(shared, data, "clean").pixels, attacks)
        seconds, run = time.perf_counter() - began, _search(shared, data, list(attacks))
        ours = f"{run.seconds:.0f} s", f"{run.megabytes:.0f} MB"
        rows.append([data, *ours, rival, f"{seconds:.0f} s", f"{run.seconds / seconds:.1f}×"])
    table(["nine attacks", "a default search", "peak memory", "rival", "its fit", "ratio"], rows)


def _model(shared: Path, data: str) -> sipts.Sipts:
    return fitted(shared, data, corpus.attack_names(shared, data), fold=0)


def scoring(shared: Path) -> None:
    """The rivals' speed does not depend on their weights, so they are trained only briefly."""
    cnn, mlp = (corpus.script(shared / "peers" / name) for name in ("detectors.py", "cosine_mlp.py"))
    rivals = {
        "stego_cnn": lambda images: cnn.cnn(images, images, steps=5, front=cnn._high_pass),
        "cosine_mlp": lambda images: mlp.fit(images, {"any": images}, tiles=600),
    }
    rows = []
    for data, name in ("cifar10", "stego_cnn"), ("imagenet", "stego_cnn"), ("imagenet", "cosine_mlp"):
        images = corpus.read(shared, data, "clean").pixels
        both = rivals[name](images), _model(shared, data).score
        batch = [len(images) / best_of(3, functools.partial(score, images)) for score in both]
        single = [np.median([best_of(5, functools.partial(score, x[None])) for x in images[:30]]) for score in both]
        rates = *(f"{rate:,.0f}" for rate in batch), f"{batch[1] / batch[0]:.1f}×"
        latencies = *(f"{seconds * 1e6:,.0f} µs" for seconds in single), f"{single[1] / single[0]:.2f}"
        rows.append([data, name, *rates, *latencies])
    table(["data", "rival", "its images/s", "sipts", "ratio", "its time for one image", "sipts", "ratio"], rows)


def files(shared: Path) -> None:
    """Folders of PNG files. Start-up, the time that `detect` takes on one of them, is taken off."""
    speeds, scaling = [], []
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "model.sipts")
        for data, count in [("cifar10", 10_000), ("cifar10", 100_000), ("imagenet", 2000)]:
            folder = Path(scratch, f"{data}-{count}")
            paths = folders.write(folder, corpus.read(shared, data, "clean").pixels, count)
            (model := _model(shared, data)).save(saved)
            decoding = best_of(1, functools.partial(folders.decode, paths))
            start_up = min(command("detect", saved, paths[0]).seconds for _ in range(3))
            detected = command("detect", saved, folder, "--json")
            batches = list(read(folder))
            judging = best_of(1, functools.partial(model.score, batches))
            importing = best_of(1, functools.partial(folders.store, folder))
            ratios = (detected.seconds - start_up) / max(decoding, judging), importing / decoding
            alone = f"{decoding:.2f} s", f"{judging:.2f} s"
            speeds.append([f"{count:,} of {data}", *alone, *(f"{ratio:.2f}×" for ratio in ratios)])
            if data == "cifar10":
                options = f"--attack=cw={_zip(shared, data, 'cw')}", "--generations=3", "--json"
                runs = command("datasets", "add", folder), command("search", "--clean", folder, *options), detected
                scaling.append([f"{count:,}", *(f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)])
    table(["files", "decoding alone", "scoring alone", "detect, to the longer", "import, to decoding"], speeds)
    table(["clean images", "datasets add", "search, 3 generations", "detect"], scaling)


def start(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        saved, rival = Path(scratch, "model.sipts"), Path(scratch, "rival.py")
        _model(shared, "cifar10").save(saved)
        (image,) = folders.write(Path(scratch, "one"), corpus.read(shared, "cifar10", "clean").pixels, 1)
        rival.write_text("import numba, cv2\n@numba.njit(cache=True)\ndef kernel(x):\n    return x + 1\nkernel(1)\n")
        runs = [(python(rival), command("detect", saved, image), command("--help")) for _ in range(7)]
    floor, ours, helped = (min(run.seconds for run in column) for column in zip(*runs, strict=True))
    row = f"{floor:.2f} s", f"{ours:.2f} s", f"{ours / floor:.2f}×", f"{helped:.2f} s"
    table(["importing Numba and OpenCV, loading a kernel", "sipts detect, one image", "ratio", "sipts --help"], [row])


def kernels(shared: Path) -> None:
    """On one core, for one block. The 12-megapixel image is tiled from the corpus."""
    small, large = (corpus.read(shared, data, "clean").pixels for data in ("cifar10", "imagenet"))
    blocks = {"32×32": small[:64], "37×53": large[:32, :37, :53], "224×224": large[:1]}
    blocks["4032×3024"] = np.tile(large[:1], (1, 14, 18, 1))[:, :3024]
    columns = []
    for images in map(to_planes, blocks.values()):
        grey, repeats = luminance(images), 2 if images.size > 1e7 else 30
        calls = {
            "a memory copy": (np.copy, images),
            **{f.name: (f.function, images) for f in all_filters()},
            "texture": (texture, images, predict(images)),
            "colour_bands": (colour_bands, images, predict(images)),
            "histograms, paper": (whole_block, grey, predict(grey)),
        }
        columns.append(
            {name: best_of(repeats, functools.partial(*call)) / call[1].size for name, call in calls.items()}
        )
    table(["nanoseconds a value", *blocks], [[name, *(f"{c[name] * 1e9:.2f}" for c in columns)] for name in columns[0]])


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (paper, default, scoring, files, http, start, shapes, kernels)}
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
