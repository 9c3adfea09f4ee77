"""How a cluster scales: against one worker, against threads, with ten times the images, and at its ceiling.

usage: python -m benchmarks.cluster SHARED [--images 100000]

Every process, the servers too, is kept to the same two cores. Each run starts new processes, so in the first
generation each worker loads every shard. That weighs far more in this short search than in a usual one, so the later
generations are also shown alone.
"""

import argparse
import math
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks import corpus
from benchmarks.tables import table
from sipts.engine.records import Generation
from sipts.errors import SiptsError
from sipts.settings import Settings
from sipts_orchestrator.submit import clone, submit_images
from sipts_store import Store
from tests.cluster.rig import SIPTS, Cluster, kill
from tests.servers import Postgres, Redis, eventually

CORES = 2
SETTINGS = Settings.of(population=12, generations=4)
CEILING_SETTINGS = {"population": 300, "generations": 3, "features": ["texture"]}
"""One feature set, because the worker gives every task on a shard the same answer."""
BUSY = 0.8


@dataclass(frozen=True)
class Run:
    generations: list[Generation]
    shards: int
    peak_megabytes: float

    def seconds(self, skip: int = 0) -> float:
        return sum(generation.seconds for generation in self.generations[skip:])

    def tasks(self, skip: int = 0) -> int:
        return self.shards * sum(len(generation.evaluations) for generation in self.generations[skip:])

    @classmethod
    def of(cls, store: Store, job: int, orchestrator: psutil.Process) -> "Run":
        [peak] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{orchestrator.pid}/status").read_text())
        return cls(store.work.history(job), len(store.jobs.plan(job).search), int(peak) / 1024)


def mosaics(images: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Many distinct images from a few: each quarter comes from another."""
    out = np.empty((count, *images.shape[1:]), np.uint8)
    halves = slice(None, images.shape[1] // 2), slice(images.shape[1] // 2, None)
    for rows in halves:
        for columns in halves:
            out[:, rows, columns] = images[rng.integers(len(images), size=count), rows, columns]
    return out


def queue(store: Store, shared: Path, count: int) -> int:
    rng = np.random.default_rng(count)
    clean, fgsm = (mosaics(corpus.read(shared, "cifar10", name).pixels, count // 2, rng) for name in ("clean", "fgsm"))
    return submit_images(store, clean, {"fgsm": fgsm}, SETTINGS)[0]


@contextmanager
def orchestrated(cluster: Cluster, workers: int, slots: int = 1) -> Iterator[psutil.Process]:
    """An orchestrator with so many workers, or with threads if there are none."""
    started = [cluster.start_worker(slots=slots) for _ in range(workers)]
    eventually(lambda: cluster.joined() == {process.pid for process in started}, seconds=600)
    started.append(cluster.start(*SIPTS, "orchestrator", **({} if workers else {"SIPTS_BROKER_URL": ""})))
    yield psutil.Process(started[-1].pid)
    for process in started:
        kill(process)
    cluster.broker.redis.flushall()


def await_generations(store: Store, job: int, count: float) -> None:
    """Wait for so many generations, or for the job's end."""
    while (seen := store.jobs.get(job)).active and len({p.generation for p in store.work.curve(job)}) < count:
        time.sleep(0.1)
    if seen.state == "failed":
        raise SystemExit(f"Job {job} failed: {seen.error}")


def run(cluster: Cluster, job: int, workers: int, generations: float = math.inf) -> Run:
    with orchestrated(cluster, workers) as orchestrator:
        await_generations(cluster.store, job, generations)
        measured = Run.of(cluster.store, job, orchestrator)
    with suppress(SiptsError):  # Unless it is done, the next orchestrator would take it over.
        cluster.store.jobs.cancel(job)
    return measured


def ceiling(cluster: Cluster, like: int) -> dict[str, float]:
    """Tasks a second when they cost a worker nothing, after a generation that warms up.

    It covers all that the orchestrator does in a search: sending, receiving, fitness, breeding and storing.
    """
    job, used = clone(cluster.store, like, CEILING_SETTINGS), []
    cluster.rule(replay=True)
    with orchestrated(cluster, workers=1, slots=4) as orchestrator:
        for count in (1, CEILING_SETTINGS["generations"]):
            await_generations(cluster.store, job, count)
            used.append(sum(orchestrator.cpu_times()[:2]))
        measured = Run.of(cluster.store, job, orchestrator)
    return {
        "sharing two cores with the servers and a worker": measured.tasks(1) / measured.seconds(1),
        "by its own processor time": measured.tasks(1) / (used[1] - used[0]),
    }


def show_speed(images: int, threads: Run, one: Run, two: Run) -> None:
    for title, skip in {"the whole search": 0, "after the first generation": 1}.items():
        rows = []
        for name, each in {"embedded, 2 threads": threads, "1 worker": one, "2 workers": two}.items():
            seconds = each.seconds(skip)
            shares = f"{one.seconds(skip) / seconds:.2f}×", f"{threads.seconds(skip) / seconds:.0%}"
            rows.append([name, each.tasks(skip), f"{seconds:.1f}", *shares])
        table([f"{images:,} images, {title}", "tasks", "seconds", "against 1 worker", "of embedded"], rows)


def show_ceiling(rates: dict[str, float], task_seconds: float) -> None:
    workers = f"workers {BUSY:.0%} busy at {task_seconds * 1000:.0f} ms a task (extrapolated)"
    rows = ([name, f"{rate:.0f}", f"{rate * task_seconds / BUSY:.0f}"] for name, rate in rates.items())
    table(["the orchestrator's ceiling", "tasks a second", workers], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Redis() as redis,
        Cluster(postgres, redis, folder) as cluster,
    ):
        store, shared, images = cluster.store, options.shared, options.images
        run(cluster, queue(store, shared, 400), workers=0)  # Compiles whatever is not cached yet.
        # Memory is measured over whole jobs. The others stop after the search.
        small = run(cluster, queue(store, shared, images // 10), workers=2)
        two = run(cluster, job := queue(store, shared, images), workers=2)
        peaks = {images // 10: small.peak_megabytes, images: two.peak_megabytes}
        table(["images", "the orchestrator's peak memory (MB)"], ([f"{n:,}", f"{mb:.0f}"] for n, mb in peaks.items()))
        one, threads = (run(cluster, clone(store, job), workers, len(two.generations)) for workers in (1, 0))
        show_speed(images, threads, one, two)
        show_ceiling(ceiling(cluster, job), one.seconds(1) / one.tasks(1))


if __name__ == "__main__":
    main()
