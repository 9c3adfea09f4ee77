"""The compose file, as Compose reads it. The image is not built: its commands run from this installation."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sipts_store import open_store
from tests.cluster.rig import submit
from tests.servers import Postgres, Redis, eventually, free_port, program

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": Postgres.password, "REDIS_PASSWORD": Redis.password, "SIPTS_TOKEN": "a-t0ken-" * 4}


def configure(**variables):
    compose = program("docker-compose", "micromamba install -c conda-forge docker-compose")
    options = ["--env-file", ".env.example", "--profile", "service", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run([compose, *options], cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    configured = configure(**SECRETS)
    assert (configured.returncode, configured.stderr) == (0, "")
    return json.loads(configured.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refused = configure(**{name: value for name, value in SECRETS.items() if name != missing})
    assert refused.returncode and missing in refused.stderr


def test_ports_are_on_loopback_and_what_keeps_running_is_checked(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    assert not {"ports", "container_name"} & set(services["worker"]), "either would forbid --scale"


def test_the_dashboard_reads_a_folder_only_if_given_one(services, tmp_path):
    given = json.loads(configure(**SECRETS, IMAGE_FOLDER=str(tmp_path)).stdout)["services"]["dashboard"]
    [folder] = [volume for volume in given["volumes"] if volume["target"] == given["environment"]["SIPTS_DATA_ROOTS"]]
    assert (folder["source"], folder["read_only"]) == (str(tmp_path), True)
    assert services["dashboard"]["environment"]["SIPTS_DATA_ROOTS"] == ""
    assert {volume["type"] for volume in services["dashboard"]["volumes"]} == {"volume"}


class Stack:
    """Runs services as processes, with the file's hosts and ports moved to free ones on loopback."""

    def __init__(self, services, postgres, folder):
        self.services, self.folder, self.processes = services, folder, []
        self.moves = {"@postgres:": "@127.0.0.1:", "@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.1"}
        self.moves |= {"5432": str(postgres.port), **{port: str(free_port()) for port in ("6379", "8501", "8000")}}

    def moved(self, text):
        return re.sub("|".join(map(re.escape, self.moves)), lambda found: self.moves[found[0]], text)

    def start(self, name, *more, command=None):
        service = self.services[name]
        environment = os.environ | {key: self.moved(value) for key, value in service["environment"].items()}
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        arguments = [*map(self.moved, command or service["command"]), *more]
        (self.folder / name).mkdir(exist_ok=True)
        self.processes.append(subprocess.Popen(arguments, env=environment, cwd=self.folder / name))
        return self.processes[-1]

    def healthy(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.start(name, command=command).wait() == 0

    def up(self, name, *more):
        process = self.start(name, *more)
        eventually(lambda: process.poll() is not None or self.healthy(name) or time.sleep(0.5), seconds=180)
        assert process.poll() is None
        return process


@pytest.fixture
def stack(services, tmp_path):
    program("redis-server", "apt-get install redis-server")
    # The image's entry point creates the user and a database of that name, so a server of the tests' stands in.
    with Postgres(options=services["postgres"]["command"][1:]) as postgres:
        postgres.new_database(services["postgres"]["environment"]["POSTGRES_USER"])
        stack = Stack(services, postgres, tmp_path)
        yield stack
        for process in stack.processes:
            process.terminate()
        for process in stack.processes:
            process.wait()


def test_each_service_starts_with_its_command_and_together_they_run_a_job(stack, services, sets):
    assert stack.healthy("postgres")
    stack.up("redis", "--bind", "127.0.0.1", "--port", stack.moves["6379"])
    assert stack.start("migrate").wait() == 0
    assert not stack.healthy("worker")
    daemons = [stack.up("orchestrator"), stack.up("worker")]
    with open_store(stack.moved(services["migrate"]["environment"]["SIPTS_DATABASE_URL"])) as store:
        job = submit(store, sets)
        eventually(lambda: not store.jobs.get(job).active, seconds=180)
        assert store.jobs.get(job).state == "done"
    publish = ["sipts", "models", "publish", "demo", "--job", str(job)]
    assert stack.start("orchestrator", command=publish).wait() == 0
    stack.up("service")
    stack.up("dashboard")
    for daemon in daemons:
        daemon.terminate()
    assert [daemon.wait() for daemon in daemons] == [0, 0]
