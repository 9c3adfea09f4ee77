"""Keep what this version writes, so that tests show that later versions still open it and judge alike.

usage: python scripts/make_format_fixture.py tests/formats/VERSION/thorough
"""

import gzip
import io
import json
import os
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import sipts
from sipts.detector.voting_teams import Team
from sipts.engine.job import run_job
from sipts.engine.local import thread_runner
from sipts.engine.stages import JobStages
from sipts.filters import all_filters
from sipts.rules import RULES
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import open_store
from sipts_store.events import Flagged
from sipts_workers.runners import open_runners

SIDE = 18
SECRET = "a secret"


def pictures(count, seed, channels, height=SIDE, width=SIDE):
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(0, 230, (count, 5, 5, 1)) + rng.uniform(0, 40, (count, 5, 5, channels))
    smooth = np.array([cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC) for image in coarse])
    grain = rng.normal(0, 0.7, (count, height, width, 1))
    return np.rint(smooth.reshape(count, height, width, channels) + grain).clip(0, 255).astype(np.uint8)


def with_signs(images, strength):
    return (images + np.random.default_rng(strength).choice([-strength, strength], images.shape)).clip(0, 255)


def with_dots(images):
    return np.where(np.random.default_rng(0).random(images.shape) < 0.02, 255, images)


def job_images(channels):
    attacks = {"signs": with_signs(pictures(40, 1, channels), 2), "dots": with_dots(pictures(40, 2, channels))}
    return pictures(80, 0, channels), attacks


def probes(channels):
    """Clean and attacked images, patterns far from both, and sizes on either side of those that are accepted."""
    clean = pictures(8, 3, channels)
    rows, columns = np.indices((SIDE, SIDE))[..., None]
    patterns = rows % 2, columns % 2, (rows + columns) % 2, (rows // 2 + columns // 3) % 2
    images = [*clean, *with_dots(clean), *(with_signs(clean[n : n + 1], n + 1)[0] for n in range(8))]
    images += [clean[0] // 2 + gain * pattern for pattern in patterns for gain in (2, 3, 5, 8, 14, 30, 120)]
    images += [np.random.default_rng(0).normal(128, spread, clean[0].shape) for spread in (0, 1, 3, 9, 27, 81)]
    images += [pictures(1, 4, channels, *size)[0] for size in ((11, 18), (12, 27), (27, 13), (18, 28))]
    return [np.asarray(image).clip(0, 255).astype(np.uint8) for image in images]


def write_probes(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number, image in enumerate([*probes(1), *probes(3)]):
            png = io.BytesIO()
            Image.fromarray(image.squeeze()).save(png, "PNG")
            archive.writestr(zipfile.ZipInfo(f"{number}.png"), png.getvalue())


def with_every_filter(store, job, model):
    """A member for each filter and parameter, and a set for each pair of neighbours."""
    steps = [f"{f.name}:{value}" if f.values else f.name for f in all_filters() for value in f.values or [None]]
    with thread_runner(store.blobs) as run:
        stages = JobStages(store.jobs.plan(job), store.jobs.get(job).settings, store.blobs, run)
        members = stages.fit([*steps, "nothing"]).members
    everyone = range(len(members))
    teams = [Team(catches=[attack], attack=n, voters=everyone) for n, attack in enumerate(model.attacks)]
    return model.changed(members=members, teams=teams, sets=[(m, (m + 1) % len(members)) for m in everyone])


def with_every_rule(store, job, model):
    """A set for each rule on the features of regions."""
    names = [f"blank | colour_bands | {rule}" for rule in RULES.names() if rule != "histogram"]
    with thread_runner(store.blobs) as run:
        members = JobStages(store.jobs.plan(job), store.jobs.get(job).settings, store.blobs, run).fit(names).members
    team = Team(catches=model.attacks, attack=1, voters=range(len(members)), offset=0.25)
    return model.changed(members=members, teams=[team], sets=[(m,) for m in team.voters])


def behaviour(model, images):
    """Verdicts, with and without a secret, and the scores that each set would give."""

    def verdicts():
        return [[v.adversarial, v.score, v.attack, list(v.members)] for v in model.changed().detect(images)]

    plain = verdicts()
    os.environ["SIPTS_SECRET"] = SECRET
    secret = verdicts()
    del os.environ["SIPTS_SECRET"]
    by_set = [[v.score for v in model.changed(sets=[chosen]).detect(images)] for chosen in model.sets]
    return {"verdicts": plain, "with_secret": secret, "by_set": by_set}


def finished_models(store, runners):
    searches = {
        "colour": (3, {"population": 8, "fpr": 0.05}),
        "grey": (1, {"population": 8, "best_f1": True}),
        "strict-colour": (3, {"strict": True}),
        "strict-grey": (1, {"strict": True}),
        **{f"paper-{rule}": (3, {"method": "paper", "rule": rule}) for rule in ("range", "nearest", "knn")},
        "pipeline": (3, {"resize": 16, "crop": 14, "interpolation": "bicubic", "features": ["texture"]}),
        "paper-grey": (1, {"method": "paper"}),
    }
    for name, (channels, chosen) in searches.items():
        settings = sipts.Settings.of(**{"population": 4, "generations": 2} | chosen)
        [job] = submit_images(store, *job_images(channels), settings, reserved=True)
        model = run_to_end(store, runners, job).model
        if not model.why_useless:
            store.models.publish(name, model)
        yield name, model
        if name in ("strict-colour", "strict-grey", "paper-nearest"):
            yield f"every-filter-{name}", with_every_filter(store, job, model)
        if name in ("colour", "grey"):
            yield f"every-rule-{name}", with_every_rule(store, job, model)
        if name == "colour":
            recalibrated = sipts.recalibrate(model, pictures(60, 5, channels))
            store.models.set_alias(str(store.models.publish(name, recalibrated)), "production")
            yield "recalibrated", recalibrated


def unfinished_jobs(store):
    """Jobs that are queued, or whose process died after two generations, with what each would have found."""
    for method, stored in (("residual", 0), ("residual", 2), ("paper", 2)):
        exact = {"processing": ["jpeg", "brightness"]} if method == "residual" else {}  # Others vary by processor.
        settings = sipts.Settings.of(method=method, population=6, generations=4, seed=stored, fpr=0.05, **exact)
        [job] = submit_images(store, *job_images(3), settings)
        generations = []
        with thread_runner(store.blobs) as run:
            result = run_job(JobStages(store.jobs.plan(job), settings, store.blobs, run), record=generations.append)
        lease, known = stored and store.leases.claim(job), {}
        for generation in generations[:stored]:
            known.update(generation.evaluations)
            store.work.record(lease, generation, known)
        yield {
            "job": job,
            "stored_generations": stored,
            "best": {attack: best.model_dump() for attack, best in result.best.items()},
            "members": [member.sequence for member in result.model.members],
            "threshold": result.model.threshold,
            "mean_recall": result.report.mean_recall,
        }


def write_packed(path, data):
    path.write_bytes(gzip.compress(data, mtime=0))


def main(folder):
    folder.mkdir(parents=True)
    write_probes(folder / "images.zip")
    with tempfile.TemporaryDirectory() as scratch:
        with open_store(f"sqlite:///{scratch}/sipts.db") as store, open_runners(store) as runners:
            for name, model in finished_models(store, runners):
                write_packed(folder / f"{name}.sipts.gz", model.to_bytes())
                write_packed(folder / f"{name}.json.gz", json.dumps(behaviour(model, folder / "images.zip")).encode())
            (folder / "unfinished.json").write_text(json.dumps(list(unfinished_jobs(store)), indent=1) + "\n")
            with zipfile.ZipFile(folder / "images.zip") as archive:
                store.events.add([Flagged(2**32, "upload", 7.5, "dots", "colour", 2, archive.read("8.png"))])
        with closing(sqlite3.connect(f"{scratch}/sipts.db")) as database:
            with database:
                database.execute("UPDATE jobs SET lease_until = 0")  # Expired, whatever the reader's clock says.
            database.execute(f"VACUUM INTO '{scratch}/whole.db'")
        write_packed(folder / "sipts.db.gz", Path(scratch, "whole.db").read_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
