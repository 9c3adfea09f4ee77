"""Hold `sipts serve` at saturation while its alias moves. `benchmarks.speed` takes its request rate from here.

usage: python -m benchmarks.service SHARED
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

import sipts
from benchmarks import corpus
from benchmarks.tables import table
from sipts_store import Store, open_store

CONNECTIONS = 64
ROUNDS, RATE_SECONDS, SOAK_SECONDS = 3, 4, 60
FLAGGED_EVERY = 10
FLAT_MEMORY = 1.1

# Posts each file in turn, if it is given any, and ends with one line of JSON.
WRK_SCRIPT = """
local requests, sent = {}, 0
function init(files)
  for n, path in ipairs(files) do
    local file = io.open(path, "rb")
    requests[n] = wrk.format("POST", nil, nil, file:read("*a"))
    file:close()
  end
  if #requests == 0 then requests[1] = wrk.format("GET") end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "failed": %d, "p99_ms": %f}', summary.requests,
    summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99) / 1e3))
end
"""


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    failed: int
    p99_ms: float


@dataclass(frozen=True)
class Service:
    url: str
    process: psutil.Process
    store: Store
    script: Path
    images: list[Path]

    def start_load(self, route: str, seconds: int, images: list[Path]) -> subprocess.Popen[str]:
        options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", "-s", str(self.script)]
        command = ["wrk", *options, self.url + route, "--", *map(str, images)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def metric(self, name: str, **labels: str) -> float:
        families = text_string_to_metric_families(httpx.get(f"{self.url}/metrics", trust_env=False).text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def finish(wrk: subprocess.Popen[str]) -> Load:
    return Load(**json.loads(wrk.communicate()[0].splitlines()[-1]))


@contextmanager
def served(model: str | Path, home: Path) -> Iterator[tuple[str, psutil.Process]]:
    """`sipts serve` and its address."""
    log, env = home / "service.log", {"SIPTS_HOME": str(home), "SIPTS_DATABASE_URL": "", "SIPTS_TOKEN": ""}
    command = [sys.executable, "-m", "sipts_cli", "serve", str(model), "--port", "0"]
    with log.open("w") as stream:
        server = subprocess.Popen(command, env=os.environ | env, stderr=stream)
    try:
        while not (url := re.search(r"Serving .* (http://\S+)", log.read_text())):
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        httpx.get(f"{url[1]}/healthz", trust_env=False, timeout=30).raise_for_status()
        yield url[1], psutil.Process(server.pid)
    finally:
        server.terminate()
        server.wait()


@contextmanager
def serving(shared: Path, data: str) -> Iterator[Service]:
    """A service of its own, on the first of two published versions, and unseen images of which a tenth are attacked."""
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk, since a Python client cannot saturate the service.")
    clean, attacked = (corpus.read(shared, data, name) for name in ("clean", "fgsm"))
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/sipts.db") as store:
        for seed in 0, 1:
            found = sipts.search(clean.train(0), {"fgsm": attacked.train(0)}, seed=seed)
            store.models.publish(data, found.model)
        store.models.set_alias(f"{data}:1", "live")
        pixels = clean.test(0)[:200]
        pixels[::FLAGGED_EVERY] = attacked.test(0)[: len(pixels[::FLAGGED_EVERY])]
        images = [Path(folder, f"{n}.png") for n in range(len(pixels))]
        for path, image in zip(images, pixels, strict=True):
            cv2.imwrite(str(path), np.ascontiguousarray(image[..., ::-1]))
        script = Path(folder, "load.lua")
        script.write_text(WRK_SCRIPT)
        with served(f"{data}@live", Path(folder)) as (url, process):
            yield Service(url, process, store, script, images)


def http(shared: Path) -> None:
    """The two routes take turns, so that a busy spell on the machine hits both."""
    rows = []
    for data in ("mnist", "cifar10"):
        with serving(shared, data) as service:
            routes = {"/healthz": [], "/v1/detect": service.images}
            rounds = [
                [finish(service.start_load(route, RATE_SECONDS, sent)) for route, sent in routes.items()]
                for _ in range(ROUNDS)
            ]
        empty, detect = (
            statistics.median(load.requests / load.seconds for load in loads) for loads in zip(*rounds, strict=True)
        )
        failed = sum(load.failed for loads in rounds for load in loads)
        rows.append([data, f"{empty:,.0f}", f"{detect:,.0f}", f"{detect / empty:.2f}", failed])
    table(["requests a second", "GET /healthz", "POST /v1/detect", "ratio", "failed"], rows)


def soak(service: Service, data: str, seconds: int) -> bool:
    """Whether nothing was dropped, the alias was followed and memory stayed flat."""
    wrk, memory = service.start_load("/v1/detect", seconds, service.images), []
    for second in range(seconds):
        time.sleep(1)
        memory.append(service.process.memory_info().rss / 2**20)
        if second == seconds // 2:
            service.store.models.set_alias(f"{data}:2", "live")
    load = finish(wrk)
    followed = service.metric("sipts_model_info", model=f"{data}:2") == 1
    quarters = [float(part.max()) for part in np.array_split(np.array(memory), min(4, seconds))]
    stored, lost = service.metric("sipts_events_stored_total"), service.metric("sipts_events_lost_total")
    print(f"{data}: {load.requests:,} requests in {load.seconds:.0f} s, {load.failed} failed, p99 {load.p99_ms:.0f} ms")
    print(f"  alias followed: {followed}; peak MiB by quarter: {', '.join(f'{peak:.0f}' for peak in quarters)}")
    print(f"  events: {stored:,.0f} stored, {lost:,.0f} lost, {service.store.events.count():,} retained")
    return followed and not load.failed and quarters[-1] <= quarters[0] * FLAT_MEMORY


if __name__ == "__main__":
    with serving(Path(sys.argv[1]), "cifar10") as running:
        if not soak(running, "cifar10", SOAK_SECONDS):
            sys.exit("A request failed, the alias was not followed, or memory grew.")
