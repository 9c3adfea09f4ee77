import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import sipts
from sipts.pipeline import Pipeline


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


@pytest.fixture
def folder(found, sets):
    """Two clean images and two files that are clutter."""
    Path("in").mkdir()
    for n, image in enumerate(np.load(sets["fresh"])[found.model.score(sets["fresh"]).argsort()[:2]]):
        Image.fromarray(image).save(f"in/{n}.png")
    Path("in/labels.csv").write_text("0,cat")
    Path("in/._0.png").write_bytes(b"\0\5\x16\7")
    return Path("in")


def test_nothing_in_a_folder_passes_without_a_word(cli, model, found, sets, folder):
    evaluate = "evaluate", model, "--clean", folder, "--attack", f"x={sets['dots']}", "--json"
    for ran in cli("detect", model, folder, "--json"), cli(*evaluate):
        assert (ran.status, "Skipped 2 files" in ran.err) == (0, True)

    Image.fromarray(np.load(sets["signs"])[found.model.score(sets["signs"]).argmax()][::-1]).save("in/.hidden.png")
    assert cli("detect", model, folder).status == 1
    assert cli(*evaluate).json["clean_images"] == 3

    shutil.copy(sets["signs"], folder)
    for ran in cli("detect", model, folder), cli(*evaluate):
        assert (ran.status, "signs.npy: may hold images" in ran.out + ran.err) == (2, True)


def test_an_import_names_each_image_that_it_leaves_out(cli, folder):
    assert cli("datasets", "add", folder).status == 0
    for name in "a.png", "b.png":
        (folder / name).write_text("broken")
    ran = cli("datasets", "add", folder, "--json")
    assert not ran.json["new"]
    assert [item["source"] for item in ran.json["unreadable_files"]] == ["in/a.png", "in/b.png"]
    assert ran.err.count(".png: not an image") == 2

    Image.new("L", (20, 20)).save(folder / "2.png")
    assert cli("datasets", "add", folder, "--name", "more").status == 0
    assert cli("datasets", "show", "more").out.count("not an image") == 2
    assert cli("datasets", "show", "more", "--json").json["unreadable"] == 2


def test_a_pytorch_file_is_read_from_the_command_line(cli, model, found, sets):
    torch.save({name: torch.from_numpy(np.load(sets[name])) for name in ("fresh", "signs")}, "both.pt")
    lines = cli("detect", model, "both.pt:signs", "--json").out.splitlines()
    assert [json.loads(line)["score"] for line in lines] == found.model.score(sets["signs"]).tolist()
    assert cli("evaluate", model, "--clean", "both.pt:fresh", "--attack", "x=both.pt:signs").status == 0
    assert cli("datasets", "add", "both.pt:signs", "--json").json["name"].endswith("/both:signs")


def test_the_pipeline_in_the_file_applies_unless_images_are_prepared(cli, found, sets):
    found.model.changed(pipeline=Pipeline(resize=40, crop=20)).save("piped.sipts")
    piped, images = sipts.load("piped.sipts"), np.load(sets["fresh"])
    zoomed = np.array([Image.fromarray(x).resize((40, 40), Image.BILINEAR).crop((10, 10, 30, 30)) for x in images])
    for flags, seen in ([], zoomed), (["--prepared"], images):
        expected = found.model.score(seen).tolist()
        lines = cli("detect", "piped.sipts", sets["fresh"], "--json", *flags).out.splitlines()
        assert [json.loads(line)["score"] for line in lines] == expected
        assert piped.score(images, prepared=bool(flags)).tolist() == expected
        assert piped.predict(images, prepared=bool(flags)).tolist() == found.model.predict(seen).tolist()
        ran = cli("evaluate", "piped.sipts", "--clean", sets["fresh"], f"--attack=x={sets['fresh']}", "--json", *flags)
        assert ran.json["attacks"] == sipts.evaluate(found.model, seen, {"x": seen}).model_dump(mode="json")["attacks"]


def test_a_dataset_remembers_that_it_is_prepared(cli, folder):
    assert cli("datasets", "add", folder, "--name", "mine", "--prepared").status == 0
    shown = cli("datasets", "show", "mine", "--json").json
    assert (shown["prepared"], shown["encodings"]) == (True, {"lossless": 2})
    assert "lossless (2)" in cli("datasets", "show", "mine").out


def test_evaluate(cli, model, sets):
    arguments = "evaluate", model, "--clean", sets["fresh"], "--attack", f"[x]={sets['dots']}"
    assert cli(*arguments, "--json").json["attacks"]["[x]"]["better_than_chance"]
    assert "[x]" in cli(*arguments).out


def test_an_unexpected_error_is_not_taken_for_a_flag(cli, model, monkeypatch):
    monkeypatch.setattr(sipts, "load", lambda _: 1 / 0)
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
