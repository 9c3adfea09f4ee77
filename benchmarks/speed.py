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
from benchmarks.service import http
from benchmarks.shapes import shapes
from benchmarks.tables import table
from benchmarks.timing import Run, best_of, command, python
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
    """From zip files to a saved SIPTS. stego_cnn takes the same steps for any attack, so one fit is timed."""
    attacks, rival = corpus.attack_names(shared, "cifar10"), corpus.script(shared / "peers" / "detectors.py")
    sets = [corpus.read(shared, "cifar10", name).pixels for name in ("clean", "cw")]
    rival.cnn(*sets, steps=5)
    began = time.perf_counter()
    rival.stego_cnn(*sets)
    fitting = time.perf_counter() - began
    _search(shared, "cifar10", ["cw"], "--generations=1")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for title, names, other, seconds in [
            ("one attack", ["fgsm"], "plain_search.py", _plain_search(shared, "cifar10").seconds),
            ("nine attacks", attacks, "stego_cnn, nine fits", fitting * len(attacks)),
        ]:
            run = _search(shared, "cifar10", names, "--out", Path(folder, "out.sipts"))
            ours = f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB"
            rows.append([title, *ours, other, f"{seconds:.0f} s", f"{run.seconds / seconds:.2f}"])
    table(["default search of CIFAR-10", "time", "peak memory", "rival", "its time", "ratio"], rows)


@functools.cache
def _model(shared: Path, data: str, *attacks: str) -> sipts.Sipts:
    return sipts.search(_zip(shared, data, "clean"), {name: _zip(shared, data, name) for name in attacks}).model


def scoring(shared: Path) -> None:
    """The CNN's speed does not depend on its weights, so it is trained for a few steps only."""
    rival, rows = corpus.script(shared / "peers" / "detectors.py"), []
    cases = [
        ("cifar10", "cw"),
        ("imagenet", "bim"),
        ("mnist", "jsma"),
        ("cifar10", *corpus.attack_names(shared, "cifar10")),
    ]
    for data, *attacks in cases:
        model, images = _model(shared, data, *attacks), corpus.read(shared, data, "clean").pixels
        cnn = rival.cnn(images, images, steps=5, front=rival._high_pass)
        batch = [len(images) / best_of(5, functools.partial(score, images)) for score in (cnn, model.score)]
        single = [
            np.median([best_of(5, functools.partial(score, image[None])) for image in images[:30]])
            for score in (cnn, model.score)
        ]
        rates = *(f"{rate:,.0f}" for rate in batch), f"{batch[1] / batch[0]:.1f}×"
        latencies = *(f"{seconds * 1e6:,.0f} µs" for seconds in single), f"{single[1] / single[0]:.2f}"
        rows.append([data, len(attacks), *rates, *latencies])
    table(["data", "attacks", "stego_cnn, images/s", "sipts", "ratio", "stego_cnn, one image", "sipts", "ratio"], rows)


def files(shared: Path) -> None:
    """Folders of PNG files. Start-up, the time that `detect` takes on one of them, is taken off."""
    speeds, scaling = [], []
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "model.sipts")
        for data, attack, count in [("cifar10", "cw", 10_000), ("cifar10", "cw", 100_000), ("imagenet", "bim", 2000)]:
            folder = Path(scratch, f"{data}-{count}")
            paths = folders.write(folder, corpus.read(shared, data, "clean").pixels, count)
            _model(shared, data, attack).save(saved)
            decoding = best_of(1, functools.partial(folders.decode, paths))
            start_up = min(command("detect", saved, paths[0]).seconds for _ in range(3))
            detected = command("detect", saved, folder, "--json")
            batches = list(read(folder))
            judging = best_of(1, functools.partial(_model(shared, data, attack).score, batches))
            importing = best_of(1, functools.partial(folders.store, folder))
            ratios = (detected.seconds - start_up) / max(decoding, judging), importing / decoding
            alone = f"{decoding:.2f} s", f"{judging:.2f} s"
            speeds.append([f"{count:,} of {data}", *alone, *(f"{ratio:.2f}×" for ratio in ratios)])
            if data == "cifar10":
                options = f"--attack=cw={_zip(shared, data, attack)}", "--generations=3", "--json"
                runs = command("datasets", "add", folder), command("search", "--clean", folder, *options), detected
                scaling.append([f"{count:,}", *(f"{run.seconds:.1f} s, {run.megabytes:.0f} MB" for run in runs)])
    table(["files", "decoding alone", "scoring alone", "detect, to the longer", "import, to decoding"], speeds)
    table(["clean images", "datasets add", "search, 3 generations", "detect"], scaling)


def start(shared: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        saved, rival = Path(scratch, "model.sipts"), Path(scratch, "rival.py")
        _model(shared, "cifar10", "cw").save(saved)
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
            "features, residual": (texture, images, predict(images)),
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
