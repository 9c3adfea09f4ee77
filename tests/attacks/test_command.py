import json
import subprocess
import sys

import numpy as np
import typer
from typer.testing import CliRunner

from sipts.attacks.catalogue import NAMES
from sipts.images.recorded_pipelines import recorded_pipeline
from sipts.pipeline import Pipeline
from sipts_cli.attack import attack
from tests.attacks import tiny

app = typer.Typer()
app.command()(attack)


def run(clean, out, *more):
    arguments = ["--classifier", "my_model:classifier", "--clean", clean, "--attack", "mim", "--out", out, *more]
    (clean.parent / "my_model.py").write_text("from tests.attacks.tiny import classifier\nprint('loading weights')")
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_json_is_alone_on_stdout(project, clean, out):
    summary = json.loads(run(clean, out, "--eps", "51/255", "--limit", 5, "--json").stdout)
    expected = {"out": str(out), "attack": "mbim", "eps": 0.2, "images": 5, "kept": 5, "destruction_rate": 0}
    assert summary.items() >= expected.items()


def test_the_summary_says_when_classes_were_not_given(project, out):
    printed = run(tiny.write_folder(project / "clean", tiny.images(3)[0], "abc"), out).stdout
    assert "destruction rate 0.0%" in printed
    assert "own predictions" in printed


def test_the_pipeline_is_used_printed_and_recorded(project, out):
    clean = tiny.write_folder(project / "clean", tiny.enlarged(tiny.images(3)[0], [(30, 30), (40, 44)]), range(3))
    options = "--resize 13 --crop 12 --interpolation bicubic"
    assert f"will use too: {options}\n" in run(clean, out, *options.split(), "--device", "auto").stdout
    assert recorded_pipeline(out) == Pipeline(resize=13, crop=12, interpolation="bicubic")
    summary = json.loads(run(clean, out, *options.split(), "--mean", "0", "--std", "1,1,2/2", "--json").stdout)
    assert (summary["pipeline_options"], summary["pipeline"]["crop"], summary["kept"]) == (options, 12, 3)


def test_help_names_every_attack():
    printed = CliRunner().invoke(app, ["--help"]).stdout
    assert [name for name in NAMES if name not in printed] == []


def test_the_command_and_the_demo_import_no_torch():
    code = "import sys, sipts_cli.attack, sipts.demo, sipts.attacks.dataset; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_clean_may_be_repeated_and_each_file_gives_its_labels(project, out):
    pixels, labels = tiny.images(9)
    labels[-1] = 0
    np.savez(project / "first.npz", x=pixels[:4], y=labels[:4])
    np.savez(project / "second.npz", x=pixels[4:], y=labels[4:])
    summary = json.loads(run(project / "first.npz", out, "--clean", project / "second.npz", "--json").stdout)
    assert (summary["images"], summary["labelled"], summary["misclassified"]) == (9, True, 1)
