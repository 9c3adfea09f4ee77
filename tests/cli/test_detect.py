import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sipts_cli import detect


def test_a_line_an_image_with_the_scores_of_the_library(cli, model, found, sets):
    ran = cli("detect", model, sets["signs"], "--json")
    lines = list(map(json.loads, ran.out.splitlines()))
    assert ran.status == 1
    assert lines[0].keys() >= {"source", "adversarial", "score", "attack", "members"}
    assert [line["score"] for line in lines] == found.model.score(sets["signs"]).tolist()


def test_a_broken_image_or_path_does_not_spare_the_others(cli, model, found, sets):
    Image.fromarray(np.load(sets["clean"])[found.model.score(sets["clean"]).argmin()]).save("good.png")
    Path("bad.png").write_bytes(b"no image")
    assert cli("detect", model, "good.png").status == 0
    ran = cli("detect", model, "bad.png", "good.png", "--json")
    assert (ran.status, [json.loads(line)["adversarial"] for line in ran.out.splitlines()]) == (2, [None, False])
    for missing in ("missing.zip", "missing.png", "x" * 300 + ".png"):
        ran = cli("detect", model, "good.png", missing, "good.png")
        assert (ran.status, missing in ran.err, ran.out.count("good.png")) == (2, True, 2)


def test_names_stay_text(cli, model, sets):
    Path("in").mkdir()
    Image.fromarray(np.load(sets["clean"])[0]).save(os.fsdecode(b"in/[red]\x1b\xff.png"))
    Path(os.fsdecode(b"in/\xff.txt")).write_text("labels")
    assert r"[red]\x1b" in cli("detect", model, "in").out
    assert cli("datasets", "add", "in", "--name", "[/b] :smile:").status == 0
    assert "[/b] :smile:" in cli("datasets", "list").out
    assert cli("datasets", "show", "[/b] :smile:", "--json").json["skipped"] == 1


def test_evaluate(cli, model, sets):
    arguments = "evaluate", model, "--clean", sets["fresh"], "--attack", f"[x]={sets['dots']}"
    assert cli(*arguments, "--json").json["attacks"]["[x]"]["better_than_chance"]
    assert "[x]" in cli(*arguments).out


def test_an_unexpected_error_is_not_taken_for_a_flag(cli, model, monkeypatch):
    monkeypatch.setattr(detect, "_load", lambda _: 1 / 0)
    ran = cli("detect", model, "x.png")
    assert (ran.status, ran.err.count("\n"), "ZeroDivisionError" in ran.err) == (2, 1, True)


def test_a_closed_pipe_is_quiet(spawn, model, sets):
    process = spawn("detect", model, sets["signs"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (b"rror" in process.stderr.read(), process.wait()) == (False, 2)


@pytest.mark.parametrize(("detecting", "unwanted"), [(False, {"numpy", "sqlalchemy"}), (True, {"sqlalchemy"})])
def test_commands_import_only_what_they_need(model, sets, detecting, unwanted):
    code = "import sys; from sipts_cli.main import run; print(run(sys.argv[1:]), *sys.modules)"
    arguments = ["detect", model, sets["signs"]] if detecting else ["--help"]
    status, *modules = (
        subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()[-1].split()
    )
    assert (int(status), unwanted & set(modules)) == (int(detecting), set())
