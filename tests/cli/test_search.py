import os
import shlex
from pathlib import Path

import pytest

import sipts


def test_json_keeps_the_contract(search, cli, sets):
    printed = search("--clean", sets["more"], "--out", "m.sipts", "--publish", "m", "--json").json
    assert printed.keys() >= {"job", "search_seconds", "evaluations", "image_evaluations"}
    assert printed["attacks"]["signs"].keys() >= {"sequence", "fitness"}
    assert printed["attacks"]["signs"]["test"].keys() >= {"f1", "precision", "recall", "fpr", "auc"}
    assert sipts.load("m.sipts").lineage.jobs == (printed["job"],)
    assert cli("models", "show", "m:1", "--json").json["threshold"] == printed["threshold"]
    assert [dataset["images"] for dataset in cli("datasets", "list", "--json").json] == [120, 240]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (["--fpr", 0.01, "--best-f1"], "--best-f1"),
        (["--population", 1], "--population"),
        (["--population", "many"], "--population"),
        (["--method", "magic"], "--method"),
        (["--filters", "sparkle"], "sparkle"),
        (["--out", "nowhere/m.sipts"], "--out"),
        (["--publish", "a:1"], "a:1"),
        (["--detach", "--out", "m.sipts"], "--detach"),
        (["--attack", "nameless"], "NAME=PATH"),
        (["--attack", "x=missing.zip"], "missing.zip"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(search, store, more, named):
    ran = search(*more)
    [line] = [line for line in ran.err.splitlines() if not line.startswith(("Reading", "Compiling"))]
    assert (ran.status, ran.out, named in line) == (2, "", True)
    assert store.datasets.page() == store.jobs.page() == []


@pytest.mark.parametrize("command", [[], ["search"], ["jobs", "list"]])
def test_help_gives_flags_no_value(cli, command):
    ran = cli(*command, "--help")
    assert (ran.status, "--help" in ran.out, "bool" in ran.out.lower()) == (0, True, False)


def test_chance_is_reported_and_not_published(search, cli):
    ran = search(attack="more")
    assert (ran.status, "nothing better than chance" in ran.out, "The pool" in ran.out) == (0, True, False)
    assert search("--publish", "m", attack="more").status == 2
    assert cli("models", "list", "--json").json == []


def test_a_job_through_its_life(search, cli):
    assert search("--detach", "--repeats", 2, "--json").json == {"job": 1, "jobs": [1, 2]}
    assert cli("jobs", "cancel", 1).status == 0
    assert [job["state"] for job in cli("jobs", "list", "--json").json] == ["queued", "cancelled"]
    assert cli("jobs", "resume", 1, "--json").json["better_than_chance"]
    assert cli("jobs", "cancel", 1).status == 2
    assert "Best (and mean) fitness" in cli("jobs", "show", 1).out
    assert cli("jobs", "clone", 1, "--seed", 5, "--detach", "--json").json == {"job": 3}
    assert cli("jobs", "show", 3, "--json").json["settings"].items() >= {"seed": 5, "strict": True}.items()
    assert [cli("jobs", "delete", 1).status for _ in range(2)] == [0, 2]
    assert "in use" in cli("datasets", "delete", 1).err


def test_repeats_are_compared(search):
    assert "Validation F1" in search("--repeats", 2).out


def test_what_the_demo_suggests_runs(cli):
    lines = cli("demo", "--population", 6, "--generations", 2, "--features", "texture", "--copies", 1).out.splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("  sipts") and "PATH" not in line]
    assert [cli(*command).status for command in commands] == [1, 0, 0]
    assert Path("demo.sipts").exists()


def test_out_replaces_a_sipts_and_no_images(search, sets, model):
    Path("in").mkdir()
    Path("in/grey.pgm").write_text("P2 20 20 255 " + "9 " * 400)
    for precious in Path(sets["clean"]), Path(sets["dots"]), Path("in/grey.pgm"):
        before = precious.read_bytes()
        assert "would be lost" in search("--clean", "in", "--out", precious).err
        assert precious.read_bytes() == before
    assert search("--out", model).status == 0
    assert sipts.load(model).attacks == ("signs",)


def test_a_reader_that_leaves_does_not_fail_the_job(spawn, sets, store):
    reading, writing = os.pipe()
    os.close(reading)
    inputs = "--clean", sets["clean"], "--attack", f"signs={sets['signs']}"
    spawn("search", *inputs, "--generations", 1, "--strict", stdout=writing, stderr=writing).wait()
    os.close(writing)
    assert store.jobs.get(1).state == "done"
