"""The wheel works in a new environment, away from the checkout, on the oldest dependencies that it accepts."""

import json
import subprocess
import sys
from contextlib import ExitStack
from zipfile import ZipFile

import httpx
import pytest
from playwright.sync_api import expect

from sipts.demo import sample
from tests.dashboard.conftest import browser, tab  # noqa: F401  They are fixtures.
from tests.servers import eventually, free_port

pytestmark = pytest.mark.installs


@pytest.fixture(scope="module")
def program(root, wheel, tmp_path_factory):
    venv, uv = tmp_path_factory.mktemp("venv"), [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    # Only what uv is asked for by name counts as direct, so the dependencies are named beside the wheel.
    # A newer Python gets the oldest releases that were built for it.
    lowest = "--resolution", "lowest-direct", "--only-binary", ":all:", "--requirements", root / "pyproject.toml"
    subprocess.run([*uv, "pip", "install", "--python", venv, *lowest, wheel], check=True)
    return venv / "bin" / "sipts"


@pytest.fixture
def start(program):
    """Start the installed command. It ends with the test."""
    with ExitStack() as stack:

        def start(*arguments):
            process = stack.enter_context(subprocess.Popen([program, *map(str, arguments)], stdout=subprocess.PIPE))
            stack.callback(process.kill)
            return process

        yield start


def address(start, *arguments):
    """Start a server, and wait until it answers."""
    port = free_port()
    server, url = start(*arguments, "--port", port), f"http://127.0.0.1:{port}"

    def answers():
        assert server.poll() is None
        try:
            return httpx.get(url, trust_env=False)
        except httpx.TransportError:
            return None

    eventually(answers, seconds=300)
    return url


def test_migrations_worker_demo_service_and_dashboard(start, postgres, redis, tab, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIPTS_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("SIPTS_BROKER_URL", redis.url())
    assert b"is now at revision" in start("db", "upgrade").stdout.read()

    # With a broker, only a worker can finish the demo.
    worker = start("worker", "--health-file", "alive")
    alive = tmp_path / "alive"
    eventually(lambda: worker.poll() is not None or (alive.exists() and alive.stat().st_mtime), seconds=300)
    demo = start("demo", "--population", 6, "--generations", 2, "--copies", 1, "--json")
    eventually(lambda: worker.poll() is not None or demo.poll() is not None, seconds=300)
    assert (worker.poll(), demo.poll()) == (None, 0)
    assert json.load(demo.stdout)["published"] == "demo:1"

    with ZipFile(sample()[1]["fgsm"]) as attacked:
        image = attacked.read(attacked.namelist()[0])
    reply = httpx.post(f"{address(start, 'serve', 'demo')}/v1/detect", content=image, trust_env=False, timeout=60)
    assert reply.json()["adversarial"] is True

    tab.goto(f"{address(start, 'dashboard')}/published")
    expect(tab.get_by_test_id("stMain")).to_contain_text("demo")
