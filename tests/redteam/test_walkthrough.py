"""The commands of docs/attacks.md, from a classifier and clean images to a hardened SIPTS."""

import json
import subprocess
import sys

import pytest

from sipts_cli.main import run
from tests.attacks import tiny

CLASSIFIER = "--classifier tests.attacks.tiny:classifier"


@pytest.fixture
def sipts(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def command(line, status=0):
        ended = run(line.split())
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed.err if status else printed.out

    return command


def test_from_a_classifier_to_a_hardened_sipts_and_its_report(sipts, tmp_path):
    tiny.write_folder(tmp_path / "photos", *tiny.images(150, seed=7))
    tiny.write_folder(tmp_path / "held-out", *tiny.images(60, seed=8))
    search = "search --clean photos --attack fgsm=fgsm.zip --population 4 --generations 1 --copies 1 --publish guard"
    redteam = f"redteam guard {CLASSIFIER} --steps 30 --budget 32"

    sipts(f"attack {CLASSIFIER} --clean photos --attack fgsm --out fgsm.zip")
    sipts(search)
    report = json.loads(sipts(f"{redteam} --clean photos --limit 24 --out evasive.zip --json"))
    assert list(report["attackers"]) == ["sequence", "pool", "orthogonal"]
    assert {(s["level"], s["retries"]) for s in report["best"]["success"]} >= {("1%", 1), ("5%", 10), ("50%", 100)}

    sipts(f"{search} --attack evasive={report['out']}")
    assert "evasive" in sipts("models show guard:2")
    printed = sipts(f"{redteam} --clean held-out --limit 4 --attacker pool")
    assert "32/255" in printed
    assert "orthogonal" not in printed


def test_an_unknown_attacker_is_refused(sipts):
    assert "sequence, pool, orthogonal" in sipts(f"redteam guard {CLASSIFIER} --clean photos --attacker x", status=2)


def test_without_the_extra_the_error_names_it():
    code = "import sys; sys.modules['torch'] = None; from sipts_cli.main import main; main()"
    arguments = ["redteam", "guard", *CLASSIFIER.split(), "--clean", "photos"]
    ended = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert ended.returncode == 2
    assert "[attacks]" in ended.stderr
