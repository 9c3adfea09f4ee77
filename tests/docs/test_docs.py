"""The manual's examples run, and its lists and links are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sipts import Settings
from sipts.copies.processing import PROCESSING
from sipts.copies.synthetic import SYNTHETIC
from sipts.features import FEATURE_SETS
from sipts.filters.registry import FILTERS
from sipts.rules import RULES

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([*command, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_guide(tmp_path):
    assert "jsma" in run(["sh", "-ec"], "".join(blocks("guide.md", "sh")), tmp_path)
    printed = run([sys.executable, "-c"], "".join(blocks("guide.md", "python")), tmp_path)
    assert printed == "[False False False False False] None\n"  # Pure noise is no clean digit.


def test_the_library_page(tmp_path):
    assert "far from" in run([sys.executable, "-c"], "".join(blocks("library.md", "python")), tmp_path)


def test_the_example_parts_can_be_searched(tmp_path):
    printed = run([sys.executable, "-c"], "".join(blocks("architecture.md", "python")), tmp_path)
    assert "'shift:2 | roughness | above_usual'" in printed and printed.endswith("('posterise',)\n")


def test_every_setting_and_part_is_described():
    assert [name for name in Settings.model_fields if f"`{name}`" not in (DOCS / "settings.md").read_text()] == []
    parts = [*FILTERS.names(), *FEATURE_SETS.names(), *RULES.names(), *PROCESSING.names(), *SYNTHETIC]
    assert {name for name in parts if f"`{name}`" not in (DOCS / "method.md").read_text()} == {
        "histogram"
    }  # The paper's.


def test_every_environment_variable_is_described():
    source = "".join(
        file.read_text() for pattern in ("sipts/**/*.py", "*/sipts_*/**/*.py") for file in ROOT.glob(pattern)
    )
    described = re.findall(r"^\| `(SIPTS_\w+)`", (DOCS / "commands.md").read_text(), re.MULTILINE)
    assert set(re.findall(r'"(SIPTS_\w+)"', source)) == set(described)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
