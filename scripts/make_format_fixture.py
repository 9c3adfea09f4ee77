"""Keep what this version writes, so that tests show that later versions still open it.

usage: python scripts/make_format_fixture.py tests/formats/VERSION
"""

import gzip
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

import sipts
import sipts.demo
from sipts.images.read import read
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import open_store
from sipts_workers.runners import open_runners


def digits(path: Path, count: int) -> np.ndarray:
    """In colour, so that the files hold every kind of feature, and small, so that they stay small."""
    pixels = np.concatenate([batch.pixels for batch in read(path)])
    middles = pixels[:: len(pixels) // count, 8:20, 8:20]
    return np.concatenate([middles, middles // 2, middles[:, ::-1] // 4], axis=3)


def main(folder: Path) -> None:
    clean_path, attack_paths = sipts.demo.sample()
    clean, attacked = digits(clean_path, 60), digits(attack_paths["fgsm"], 30)
    images = np.concatenate([clean[:4], attacked[:4]])
    folder.mkdir(exist_ok=True)
    np.save(folder / "images.npy", images)
    verdicts = {}
    with tempfile.TemporaryDirectory() as scratch:
        with open_store(f"sqlite:///{scratch}/sipts.db") as store, open_runners(store) as runners:
            for method in ("residual", "paper"):
                settings = sipts.Settings.of(method=method, population=4, generations=2, best_f1=True)
                [job] = submit_images(store, clean, {"fgsm": attacked}, settings, reserved=True)
                model = run_to_end(store, runners, job).model
                store.models.publish(method, model)
                (folder / f"{method}.sipts").write_bytes(model.to_bytes())
                verdicts[method] = [[verdict.adversarial, verdict.score] for verdict in model.detect(images)]
        with closing(sqlite3.connect(f"{scratch}/sipts.db")) as database:
            database.execute(f"VACUUM INTO '{scratch}/whole.db'")
        (folder / "sipts.db.gz").write_bytes(gzip.compress(Path(scratch, "whole.db").read_bytes(), mtime=0))
    (folder / "verdicts.json").write_text(json.dumps(verdicts) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
