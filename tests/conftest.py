import os
import subprocess
import sys

import cv2
import numpy as np
import pytest

import sipts
from sipts_store import open_store
from tests.servers import Postgres, Redis


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test, and no fixture of any scope, sees the user's installation."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SIPTS_")]:
            patch.delenv(name)
        patch.setenv("SIPTS_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home") / "sipts"
    monkeypatch.setenv("SIPTS_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store():
    """The default store, in this test's home."""
    with open_store() as opened:
        yield opened


@pytest.fixture(scope="session")
def sets(tmp_path_factory):
    """Paths of small sets of smooth images: three clean ones, and two attacks that are easy to find."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("sets")

    def smooth():
        return np.array([cv2.resize(image, (20, 20)) for image in rng.integers(30, 226, (120, 4, 4), np.uint8)])

    shape = 120, 20, 20
    arrays = {name: smooth() for name in ("clean", "more", "fresh")}
    arrays["signs"] = smooth() + rng.choice([-12, 12], shape)
    arrays["dots"] = np.where(rng.random(shape) < 0.04, 255, smooth())
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array.astype(np.uint8))
    return {name: str(folder / f"{name}.npy") for name in arrays}


@pytest.fixture(scope="session")
def tiny():
    """Settings for a search that takes a moment."""
    return sipts.Settings.of(population=6, generations=3, strict=True)


@pytest.fixture(scope="session")
def found(sets, tiny):
    """What the library finds in memory, which every other way of running must find too."""
    return sipts.search(sets["clean"], {"signs": sets["signs"], "dots": sets["dots"]}, **tiny.model_dump())


@pytest.fixture
def spawn():
    """Start `sipts` in a process, which ends with the test."""
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, "-m", "sipts_cli", *map(str, arguments)], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
