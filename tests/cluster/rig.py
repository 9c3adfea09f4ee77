"""A cluster of real processes on servers of our own. The tests, the soak and the benchmark share it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import sipts
from sipts.engine.tasks import Task
from sipts_orchestrator.submit import submit_images
from sipts_store import open_store
from sipts_workers import live_workers
from sipts_workers.broker import Broker
from tests.servers import eventually

SIPTS = [sys.executable, "-m", "sipts_cli"]
RIGGED_WORKER = [sys.executable, Path(__file__).with_name("rigged_worker.py")]
SETTINGS = {"population": 8, "generations": 4, "strict": True, "copies": 2, "shard_size": 60}


def submit(store, sets, attacks=("signs", "dots"), **changes):
    settings = sipts.Settings.of(**SETTINGS | changes)
    return submit_images(store, sets["clean"], {name: sets[name] for name in attacks}, settings)[0]


def essence(store, job):
    """All that one seed must give alike: populations, fitness, rules, thresholds and figures."""
    result = store.work.result(job)
    return {
        "generations": [(g.populations, g.evaluations) for g in store.work.history(job)],
        "members": [member.model_dump() for member in result.model.members],
        "threshold": result.model.threshold,
        "figures": result.as_json() | {"search_seconds": None},
    }


class Cluster:
    """On leaving, it kills the processes that it started."""

    def __init__(self, postgres, redis, folder):
        self.postgres, self.redis, self.folder = postgres, redis, Path(folder)
        self.urls = {"SIPTS_DATABASE_URL": postgres.new_database(), "SIPTS_BROKER_URL": redis.url()}
        self.store, self.broker = open_store(self.urls["SIPTS_DATABASE_URL"]), Broker(redis.url())
        self.processes, self._workers = [], []
        self.broker.redis.flushall()
        self.reset()

    def start(self, *command, **environment):
        """Each process has a home of its own, as on a machine of its own."""
        home = self.folder / f"home{len(self.processes)}"
        with (self.folder / "log").open("ab") as log:
            environment = {**os.environ, **self.urls, "SIPTS_HOME": str(home), **environment}
            self.processes.append(subprocess.Popen(command, env=environment, stdout=log, stderr=log))
        return self.processes[-1]

    def start_orchestrator(self):
        return self.start(*SIPTS, "orchestrator")

    def start_worker(self, *changes, slots=1, inside=(), **environment):
        command = *inside, *RIGGED_WORKER, self.folder, *changes, "--", "--concurrency", str(slots)
        self._workers.append(self.start(*command, **environment))
        return self._workers[-1]

    @property
    def workers(self):
        return [worker for worker in self._workers if worker.poll() is None]

    def scale(self, count):
        """Have this many workers, and wait until Redis lists them and no others."""
        for worker in self.workers[count:]:
            worker.terminate()
            worker.wait()
        for _ in range(count - len(self.workers)):
            self.start_worker()
        eventually(lambda: self.joined() == {worker.pid for worker in self.workers})

    def joined(self):
        return {int(name.split("-")[1]) for name in live_workers.read(self.broker.redis).workers}

    def rule(self, **rules):
        """Replace the rules that rigged workers follow.

        `hold`, `fail`, `crash` and `inflate` list sequences or shards; the last get a result of so many `bytes`. `pace`
        is a pause before each task. `twice` delivers each result twice, and `replay` answers every task on a shard with
        the first result, at no cost. `retry_seconds` is how long a worker tries to deliver a reply.
        """
        (self.folder / "new").write_text(json.dumps(rules))
        (self.folder / "new").replace(self.folder / "rules")

    def begun(self):
        """The process and the task of each computation that has begun since the last reset."""
        lines = (self.folder / "begun").read_text().split("\n")[:-1]
        return [(pid, Task(*task)) for pid, *task in map(json.loads, lines)]

    def reset(self):
        self.rule()
        (self.folder / "begun").write_text("")

    def log(self):
        return (self.folder / "log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill(process)
        self.store.close()
        self.broker.close()


def kill(process):
    process.kill()
    process.wait()
