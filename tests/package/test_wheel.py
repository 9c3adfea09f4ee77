"""The wheel holds all that the product needs, away from the checkout."""

import os
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_holds_every_file_of_every_package(unpacked):
    for package in [ROOT / "sipts", *ROOT.glob("*/sipts_*")]:
        files = {p.relative_to(package) for p in package.rglob("*") if p.is_file() and "__pycache__" not in p.parts}
        assert Path("py.typed") in files
        assert [name for name in files if not (unpacked / package.name / name).exists()] == []
    assert list(unpacked.glob("*.dist-info/licenses/LICENSE"))


def test_sets_up_a_database_without_the_checkout(unpacked, home):
    # With -S the editable installation's paths are not read, so only the wheel and the dependencies are seen.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(unpacked), *site.getsitepackages()])}
    command = [sys.executable, "-S", "-m", "sipts_cli", "db", "upgrade"]
    subprocess.run(command, cwd=unpacked, env=environment, check=True)
    assert (home / "sipts.db").exists()
