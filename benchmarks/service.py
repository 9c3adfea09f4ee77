"""Time `sipts serve` against its own empty endpoint, then hold it at saturation while its alias moves. Needs wrk.

usage: python -m benchmarks.service SHARED [--rate-seconds 5] [--soak-seconds 60]
"""

import argparse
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
from sipts_store import Store, open_store

CONNECTIONS = 64
ROUNDS = 3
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
def serving(shared: Path, data: str) -> Iterator[Service]:
    """A service of its own, on the first of two published versions, and unseen images of which a tenth are attacked."""
    clean, attacked = (corpus.read(shared, data, name) for name in ("clean", "fgsm"))
    with tempfile.TemporaryDirectory() as folder, open_store(f"sqlite:///{folder}/sipts.db") as store:
        for seed in 0, 1:
            found = sipts.search(clean.train(0), {"fgsm": attacked.train(0)}, population=6, generations=2, seed=seed)
            store.models.publish(data, found.model)
        store.models.set_alias(f"{data}:1", "live")
        pixels = clean.test(0)[:200]
        pixels[::FLAGGED_EVERY] = attacked.test(0)[: len(pixels[::FLAGGED_EVERY])]
        images = [Path(folder, f"{n}.png") for n in range(len(pixels))]
        for path, image in zip(images, pixels, strict=True):
            cv2.imwrite(str(path), np.ascontiguousarray(image[..., ::-1]))
        script, log = Path(folder, "load.lua"), Path(folder, "service.log")
        script.write_text(WRK_SCRIPT)
        env = os.environ | {"SIPTS_HOME": folder, "SIPTS_DATABASE_URL": "", "SIPTS_TOKEN": ""}
        command = [sys.executable, "-m", "sipts_cli", "serve", f"{data}@live", "--port", "0"]
        with log.open("w") as stream:
            server = subprocess.Popen(command, env=env, stderr=stream)
        try:
            while not (url := re.search(r"Serving .* (http://\S+)", log.read_text())):
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            httpx.get(f"{url[1]}/healthz", trust_env=False, timeout=30).raise_for_status()
            yield Service(url[1], psutil.Process(server.pid), store, script, images)
        finally:
            server.terminate()
            server.wait()


def compare_rates(service: Service, data: str, seconds: int) -> None:
    """The two take turns, so that a busy spell on the machine hits both."""
    routes = {"/healthz": [], "/v1/detect": service.images}
    rounds = [
        [finish(service.start_load(route, seconds, sent)) for route, sent in routes.items()] for _ in range(ROUNDS)
    ]
    empty, detect = (
        statistics.median(load.requests / load.seconds for load in loads) for loads in zip(*rounds, strict=True)
    )
    failed = sum(load.failed for loads in rounds for load in loads)
    print(f"{data}: empty {empty:,.0f}/s, detect {detect:,.0f}/s, ratio {detect / empty:.2f}, {failed} failed")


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--rate-seconds", type=int, default=5, help="for each round; 0 skips the comparison")
    parser.add_argument("--soak-seconds", type=int, default=60, help="0 skips the run at saturation")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk, since a Python client cannot saturate the service.")
    for data in ("mnist", "cifar10") if options.rate_seconds else ():
        with serving(options.shared, data) as service:
            compare_rates(service, data, options.rate_seconds)
    if options.soak_seconds:
        with serving(options.shared, "cifar10") as service:
            if not soak(service, "cifar10", options.soak_seconds):
                sys.exit("A request failed, the alias was not followed, or memory grew.")


if __name__ == "__main__":
    main()
