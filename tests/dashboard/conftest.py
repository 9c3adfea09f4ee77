import os
import re
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright
from streamlit.testing.v1 import AppTest

from sipts_assembly.assembler_cache import AssemblerCache
from sipts_dashboard.allowed_folders import Folders
from sipts_dashboard.installation import Installation, use
from sipts_workers.runners import open_runners
from tests.servers import eventually

PATIENCE_MS = 180_000
"""It only ends a test that would hang."""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is missing: apt-get install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def tab(browser):
    with browser.new_context(
        viewport={"width": 1280, "height": 1000}, reduced_motion="reduce", timezone_id="Asia/Kathmandu"
    ) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@pytest.fixture
def launch(spawn, tmp_path):
    """Start `sipts dashboard`, and give its process and address. No test may leave a traceback in its log."""
    logs = []

    def start():
        logs.append(log := tmp_path / f"dashboard-{len(logs)}.log")
        with log.open("w") as stream:
            process = spawn("dashboard", "--port", 0, stdout=stream, stderr=stream)
        eventually(lambda: process.poll() is not None or re.search(r"is at \S+\n", log.read_text()))
        assert process.poll() is None, log.read_text()
        return process, re.search(r"is at (\S+)", log.read_text())[1]

    yield start
    for log in logs:
        assert "Traceback" not in log.read_text()


@pytest.fixture
def runners(store):
    with open_runners(store) as opened:
        yield opened


@pytest.fixture
def view(store, runners):
    """Run a page with no browser."""

    def run(page, **query):
        script = f"from sipts_dashboard.pages import {page}\nfrom sipts_dashboard.ui.layout import problems\n"
        shown = AppTest.from_string(f"{script}with problems(): {page}.page()", default_timeout=PATIENCE_MS / 1000)
        shown.query_params.update(query)
        assert not shown.run().exception
        return shown

    with (
        closing(AssemblerCache(store, runners)) as assemblers,
        use(Installation(store, runners, assemblers, Folders(None))),
    ):
        yield run
