"""Run one job over and over on a cluster, while random faults strike it. Every run must give the embedded result.

usage: python -m benchmarks.soak [--faults 100] [--seed 0] [--namespaces]

A fault is recovered once the job has stored two more generations, as the first may have been complete already. The
clock starts with the fault, so it includes the time that a server is down and that a new process takes to start.
Workers sleep through most of each task, which leaves the processor mostly idle.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.namespaces import HUB_ADDRESS, Network, inside
from benchmarks.tables import table
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import clone
from sipts_store import Outage, open_store
from sipts_workers.runners import open_runners
from tests.cluster.rig import Cluster, essence, kill, submit
from tests.servers import LOOPBACK, Postgres, Redis, Server, eventually

WORKERS = 2
LIMIT_SECONDS = 15
GIVE_UP_SECONDS = 120
PACE = 0.1
SETTINGS = {"population": 4, "generations": 30, "patience": 30, "shard_size": 90}


class Soak:
    """Keeps one job running, and checks each that ends."""

    def __init__(self, cluster: Cluster, network: Network | None, random: Random) -> None:
        self.cluster, self.network, self.random = cluster, network, random
        sets = _make_sets(cluster.folder)
        with open_store(f"sqlite:///{cluster.folder}/embedded.db") as store, open_runners(store, 1) as runners:
            run_to_end(store, runners, job := submit(store, sets, ["noise"], **SETTINGS))
            self.expected = essence(store, job)
        cluster.rule(pace=PACE)
        self.workers = [self.start_worker(number) for number in range(WORKERS)]
        self.orchestrator = cluster.start_orchestrator()
        self.job, self.finished = submit(cluster.store, sets, ["noise"], **SETTINGS), 0

    def start_worker(self, number: int) -> subprocess.Popen[bytes]:
        return self.cluster.start_worker(inside=inside(self.network.spoke(number)) if self.network else ())

    def steps(self) -> int:
        """The generations that needed workers and the jobs that have ended, so far."""
        store = self.cluster.store
        if not (job := store.jobs.get(self.job)).active:
            if job.state != "done" or essence(store, job.id) != self.expected:
                raise SystemExit(f"Job {job.id} is {job.state}, without the embedded result: {job.error}")
            self.job, self.finished = clone(store, job.id), self.finished + 1
        worked = [bool(outcomes) for _, outcomes in self.expected["generations"]]
        stored = {point.generation for point in store.work.curve(self.job)}
        return self.finished * (sum(worked) + 1) + sum(worked[: len(stored)])

    def advance(self, steps: int) -> None:
        goal, deadline = None, time.monotonic() + GIVE_UP_SECONDS
        while time.monotonic() < deadline:
            with suppress(Outage):
                goal = goal or self.steps() + steps
                if self.steps() >= goal:
                    return
            time.sleep(0.1)
        raise SystemExit(f"Job {self.job} is stuck. The log ends:\n{self.cluster.log()[-5000:]}")

    def settle(self) -> None:
        """Wait until the cluster is whole and at work, and then for a random moment."""
        eventually(lambda: self.cluster.joined() == {worker.pid for worker in self.workers})
        self.advance(1)
        time.sleep(self.random.uniform(0, 0.5))

    def any_worker(self) -> int:
        return self.random.randrange(WORKERS)


# Each fault strikes on entering. What follows its `yield` happens only after the job has recovered.
Fault = Callable[[Soak], AbstractContextManager[None]]


@contextmanager
def a_worker_killed(soak: Soak) -> Iterator[None]:
    kill(soak.workers[number := soak.any_worker()])
    yield
    soak.workers[number] = soak.start_worker(number)


@contextmanager
def all_workers_killed(soak: Soak) -> Iterator[None]:
    for worker in soak.workers:
        kill(worker)
    soak.workers = [soak.start_worker(number) for number in range(WORKERS)]
    yield


@contextmanager
def a_worker_frozen(soak: Soak) -> Iterator[None]:
    (worker := soak.workers[soak.any_worker()]).send_signal(signal.SIGSTOP)
    yield
    worker.send_signal(signal.SIGCONT)


@contextmanager
def a_worker_cut_off(soak: Soak) -> Iterator[None]:
    assert soak.network
    soak.network.set_link(number := soak.any_worker(), up=False)
    yield
    soak.network.set_link(number, up=True)


@contextmanager
def redis_restarted_empty(soak: Soak) -> Iterator[None]:
    _restart(soak.cluster.redis, soak.random)
    yield


@contextmanager
def postgresql_restarted(soak: Soak) -> Iterator[None]:
    _restart(soak.cluster.postgres, soak.random)
    yield


@contextmanager
def the_orchestrator_killed(soak: Soak) -> Iterator[None]:
    kill(soak.orchestrator)
    soak.orchestrator = soak.cluster.start_orchestrator()
    yield


@contextmanager
def the_orchestrator_frozen(soak: Soak) -> Iterator[None]:
    frozen = soak.orchestrator
    frozen.send_signal(signal.SIGSTOP)
    soak.orchestrator = soak.cluster.start_orchestrator()
    yield
    frozen.send_signal(signal.SIGCONT)
    soak.advance(1)  # Its chance to write what it must not.
    frozen.terminate()
    frozen.wait()


@contextmanager
def results_delivered_twice(soak: Soak) -> Iterator[None]:
    soak.cluster.rule(pace=PACE, twice=True)
    yield
    soak.cluster.rule(pace=PACE)


FAULTS: list[Fault] = [
    a_worker_killed,
    all_workers_killed,
    a_worker_frozen,
    redis_restarted_empty,
    postgresql_restarted,
    the_orchestrator_killed,
    the_orchestrator_frozen,
    results_delivered_twice,
]


def _restart(server: Server, random: Random) -> None:
    server.stop()
    time.sleep(random.uniform(0, 2))
    server.start()


def _make_sets(folder: Path) -> dict[str, str]:
    rng = np.random.default_rng(0)
    for name, spread in {"clean": 6, "noise": 7}.items():
        images = rng.normal(rng.uniform(60, 190, (120, 1, 1)), spread, (120, 20, 20))
        np.save(folder / f"{name}.npy", images.astype(np.uint8))
    return {name: str(folder / f"{name}.npy") for name in ("clean", "noise")}


def run(count: int, seed: int, network: Network | None) -> bool:
    host, faults = (HUB_ADDRESS, [*FAULTS, a_worker_cut_off]) if network else (LOOPBACK, FAULTS)
    times: dict[str, list[float]] = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(host) as postgres,
        Redis(host) as redis,
        Cluster(postgres, redis, folder) as cluster,
    ):
        soak = Soak(cluster, network, Random(seed))
        for number, fault in enumerate(soak.random.choices(faults, k=count), 1):
            soak.settle()
            name, began = fault.__name__.replace("_", " "), time.monotonic()
            with fault(soak):
                soak.advance(2)
                times[name].append(time.monotonic() - began)
            print(f"{number}: {name}, {times[name][-1]:.1f} s", file=sys.stderr)
        last = soak.job
        while soak.job == last:
            soak.advance(1)
    rows = [[name, len(t), f"{statistics.median(t):.1f}", f"{max(t):.1f}"] for name, t in sorted(times.items())]
    table(["fault", "times", "median recovery (s)", "slowest (s)"], rows)
    late = sum(seconds > LIMIT_SECONDS for each in times.values() for seconds in each)
    print(f"{soak.finished} jobs gave the embedded result. {late} of {count} recoveries took over {LIMIT_SECONDS} s.")
    return not late


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--namespaces", action="store_true", help="give each worker a network of its own (needs root)")
    parser.add_argument("--hub", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.pop("SIPTS_BROKER_URL", None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not options.namespaces or options.hub:
        return 0 if run(options.faults, options.seed, options.hub and Network(options.hub, WORKERS)) else 1
    network = Network(f"sipts-soak-{os.getpid()}", WORKERS)
    again = [*inside(network.hub), sys.executable, "-m", "benchmarks.soak", *sys.argv[1:], "--hub", network.hub]
    with network.built():
        child = subprocess.Popen(again, start_new_session=True)  # So that it hears of Ctrl-C once, from us.
        try:
            return child.wait()
        finally:
            child.terminate()
            child.wait()


if __name__ == "__main__":
    sys.exit(main())
