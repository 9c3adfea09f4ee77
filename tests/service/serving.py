"""A real `sipts serve` process on a free loopback port, and a client for it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sipts.images.decoding import decode

COMMAND = [sys.executable, "-m", "sipts_cli", "serve"]


@dataclass(frozen=True)
class Service:
    client: httpx.Client
    process: subprocess.Popen

    @property
    def url(self):
        return str(self.client.base_url).rstrip("/")

    def detect(self, data, **options):
        return self.client.post("/v1/detect", content=data, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return sum(
            s.value for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def serving(model, home, before=(), **settings):
    ours = ("SIPTS_DATABASE_URL", "SIPTS_TOKEN")
    env = {name: value for name, value in os.environ.items() if name not in ours} | {"SIPTS_HOME": str(home)} | settings
    log = home / "service.log"
    with log.open("w") as stream:
        process = subprocess.Popen([*before, *COMMAND, str(model), "--port", "0"], env=env, stderr=stream)
    try:
        until(lambda: "Serving" in log.read_text() or process.poll() is not None)
        url = re.search(r"http://\S+", log.read_text())
        assert url, log.read_text()
        with httpx.Client(base_url=url[0], trust_env=False, timeout=60) as client:
            yield Service(client, process)
    finally:
        process.terminate()
        process.wait()


def until(condition):
    """The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def expected(model, data, source="request"):
    """The library's verdict, as a client would read it."""
    verdict = json.loads(json.dumps(model.detect(decode(data, source))[0].as_json()))
    return verdict | {"score": verdict["score"] and pytest.approx(verdict["score"], rel=1e-4, abs=1e-4)}
