import json
from typing import NamedTuple

import pytest

from sipts_cli.main import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Ran(run(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def search(cli, sets):
    def start(*more, attack="signs"):
        inputs = "--clean", sets["clean"], "--attack", f"{attack}={sets[attack]}"
        return cli("search", *inputs, "--population", 6, "--generations", 3, "--strict", *more)

    return start


@pytest.fixture
def model(found, tmp_path):
    found.model.save(tmp_path / "found.sipts")
    return tmp_path / "found.sipts"
