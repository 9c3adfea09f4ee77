"""The dashboard as a user meets it: `sipts dashboard`, and Chromium."""

import csv
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import sipts
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline
from sipts_cli.main import run
from sipts_orchestrator.submit import submit_images
from sipts_store import open_store
from tests.pictures import QUICK, dense, photos
from tests.servers import eventually
from tests.service.serving import serving

ODD_NAME = "=1+1 <i>x</i> ![a](b)"


def settle(tab):
    expect(tab.locator('[data-test-script-state="notRunning"]')).to_be_attached()
    expect(tab.locator('[data-stale="true"]')).to_have_count(0)


def press(tab, name):
    settle(tab)
    tab.get_by_role("button", name=re.compile(f"{name}$")).locator("visible=true").click()


def arrive(tab, title):
    expect(tab.get_by_role("heading", level=1).first).to_contain_text(title)
    settle(tab)


def visit(tab, title):
    tab.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    arrive(tab, title)


def choose(tab, label, option):
    settle(tab)
    tab.get_by_role("combobox", name=label).click()
    tab.get_by_role("option", name=option, exact=True).click()
    tab.locator("h1").click()  # A list of several choices stays open until then.


def enter(tab, label, value):
    field = tab.get_by_label(label, exact=True).locator("visible=true")
    field.fill(str(value))
    field.press("Tab")


def upload(tab, files):
    with tab.expect_response(lambda response: "upload_file" in response.url):
        tab.locator("input[type=file]").set_input_files(files)


def download(tab, name):
    with tab.expect_download() as started:
        press(tab, name)
    return Path(started.value.path())


def png(name, pixels):
    return {"name": name, "mimeType": "image/png", "buffer": cv2.imencode(".png", pixels)[1].tobytes()}


def tile(tab, label):
    return tab.locator(".tile", has=tab.get_by_text(label, exact=True)).locator("b")


@pytest.fixture(params=["embedded", "cluster"])
def back_end(request, monkeypatch, spawn):
    if request.param == "cluster":
        monkeypatch.setenv("SIPTS_DATABASE_URL", request.getfixturevalue("postgres").new_database())
        monkeypatch.setenv("SIPTS_BROKER_URL", request.getfixturevalue("redis").url())
        open_store().close()
        spawn("worker", "--concurrency", 1)
    return request.param


def test_from_an_empty_installation_to_a_verdict(back_end, launch, tab, sets):
    _, address = launch()
    asked, blocked = [], []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("websocket", lambda socket: asked.append(socket.url))
    tab.on("console", lambda message: "Content Security Policy" in message.text and blocked.append(message.text))
    tab.goto(address)
    expect(tab.get_by_text("No datasets yet")).to_be_visible()

    for key, name in (("clean", "smooth"), ("signs", ODD_NAME)):
        visit(tab, "Datasets")
        upload(tab, sets[key])
        enter(tab, "Name", name)
        press(tab, "Add dataset")
        arrive(tab, name)
        expect(tile(tab, "Images")).to_have_text("120")
    expect(tab.locator("time")).to_have_attribute("title", re.compile(r"\+05:45$"))
    assert not re.search(r"UploadedFileManager.* [1-9]", tab.request.get(f"{address}/_stcore/metrics").text())

    visit(tab, "New search")
    choose(tab, "Clean images", "smooth")
    choose(tab, "Attacked images", ODD_NAME)
    enter(tab, "Name of attack 1", ODD_NAME)
    tab.get_by_text("Advanced").click()
    enter(tab, "Population", 12)
    enter(tab, "Generations", 3)
    enter(tab, "Copies", 2)
    press(tab, "Start search")
    arrive(tab, "Job 1 done")
    expect(tab.get_by_role("table", name="test figures")).to_contain_text(ODD_NAME)
    expect(tab.get_by_text("clean images support a false-positive rate")).to_be_visible()

    visit(tab, "Sequences")
    choose(tab, "Show", "All tried, newest first")
    press(tab, "Next")
    expect(tab).to_have_url(re.compile("page=2"))
    tab.reload()
    expect(tab.get_by_text("Showing 21 to")).to_be_visible()
    rows = list(csv.DictReader(download(tab, "CSV").read_text("utf-8-sig").splitlines()))
    with open_store() as store:
        job = store.jobs.get(1)
    assert (job.settings.population, job.settings.generations) == (12, 3)
    assert [row["Attack"] for row in rows].count(f"'{ODD_NAME}") == job.evaluations

    choose(tab, "Show", "Finalists, best F1 first")
    expect(tab.get_by_text("Showing 1 to")).to_be_visible()
    tab.get_by_role("table", name="sequences").get_by_role("link").first.click()
    expect(tab.get_by_role("table", name="confusion")).to_be_visible()
    expect(tab.get_by_text(re.compile(r"Difference ×\d+"))).to_be_visible()

    press(tab, "Assemble with it")
    pooled = tab.get_by_role("table", name="matrix").get_by_role("row").filter(has=tab.locator(".badge"))
    expect(pooled.first).to_be_visible()
    enter(tab, "Members in a set", 1)
    expect(tab.get_by_text("1 in each set")).to_be_visible()
    expect(tile(tab, "Test recall")).to_have_count(0)
    enter(tab, "Publish as", "guard")
    press(tab, "Publish")
    arrive(tab, "guard:1")
    expect(tile(tab, "Test recall")).to_be_visible()
    model = sipts.load(download(tab, "Download"))
    assert len(model.sets[0]) == 1

    tab.get_by_role("tab", name="Try an image").click()
    for key, verdict in (("signs", "Adversarial"), ("fresh", "Clean")):
        images = np.load(sets[key])
        image = images[model.predict(images) == (verdict == "Adversarial")][0]
        upload(tab, png(f"{key}.png", image))
        expect(tile(tab, "Verdict")).to_have_text(verdict)
        expect(tile(tab, "Score")).to_have_text(f"{model.score([image])[0]:.2f}")
    upload(tab, png("large.png", np.zeros((99, 99), np.uint8)))
    expect(tab.get_by_role("alert")).to_contain_text("Not judged: its size, 99×99")

    tab.get_by_role("tab", name="Aliases").click()
    press(tab, "Point it here")
    arrive(tab, "guard:1 production")

    visit(tab, "Workers")
    expect(tab.get_by_role("table", name="workers")).to_contain_text("alive")
    expect(tile(tab, "Tasks waiting")).to_have_count(int(back_end == "cluster"))
    assert "s3cret" not in tab.content()

    hosts = {urlsplit(url.removeprefix("blob:")).netloc for url in asked if not url.startswith("data:")}
    assert (hosts, blocked) == ({urlsplit(address).netloc}, [])


def test_a_photo_of_any_size_scores_the_same_through_every_interface(launch, tab, store, home, tmp_path, capsys):
    pipeline = Pipeline(resize=24, crop=20)
    found = sipts.search(photos(80), {"dense": dense(photos(60, 1))}, strict=True, **QUICK)
    store.models.publish("photos", model := found.model.changed(pipeline=pipeline))
    tab.goto(f"{launch()[1]}/published?model=photos")
    tab.get_by_role("tab", name="Try an image").click()
    with serving("photos", home) as service:
        for seed, size in enumerate([(200, 200), (500, 333), (1080, 1920), (3000, 4000)]):
            Image.fromarray(photos(1, seed, *size)[0]).save(path := tmp_path / f"{seed}.jpg")
            [score] = model.score(prepare(pipeline, np.array(Image.open(path))), prepared=True)
            run(["detect", "photos", str(path), "--json"])
            assert json.loads(capsys.readouterr().out)["score"] == model.score(path)[0] == score
            assert service.detect(path.read_bytes()).json()["score"] == score
            upload(tab, path)
            expect(tab.locator(".tile", has_text=path.name)).to_be_visible()
            expect(tile(tab, "Score")).to_have_text(f"{score:.2f}")


def test_a_job_outlives_a_restart_and_is_cancelled_and_resumed(launch, tab, store, sets):
    endless = sipts.Settings.of(population=60, generations=1000, patience=1000, strict=True)
    [job] = submit_images(store, sets["clean"], {"signs": sets["signs"]}, endless)
    first, _ = launch()
    eventually(lambda: store.work.curve(job))  # No page has been opened.
    first.terminate()
    assert first.wait() == 0
    assert store.jobs.get(job).state == "queued"

    _, address = launch()
    tab.goto(f"{address}/jobs?job={job}")
    arrive(tab, "Job 1 running")
    press(tab, "Cancel")
    arrive(tab, "Job 1 cancelled")
    before = store.work.history(job)
    expect(tile(tab, "Generations")).to_have_text(str(len(before)))

    press(tab, "Resume")
    arrive(tab, "Job 1 running")
    expect(tile(tab, "Generations")).not_to_have_text(str(len(before)))
    assert store.work.history(job)[: len(before)] == before
    press(tab, "Cancel")
    arrive(tab, "Job 1 cancelled")

    press(tab, "Clone")
    tab.get_by_text("Advanced").click()
    expect(tab.get_by_label("Population", exact=True)).to_have_value("60")
    expect(tab.get_by_label("Name of attack 1")).to_have_value("signs")


def test_a_token_opens_the_dashboard_and_one_click_loads_the_demo(launch, tab, monkeypatch):
    monkeypatch.setenv("SIPTS_TOKEN", "open sesame")
    _, address = launch()
    tab.goto(f"{address}/search")
    for token in ("wrong", "open sesame"):
        tab.get_by_label("SIPTS_TOKEN").fill(token)
        tab.get_by_role("button", name="Sign in").click()
    arrive(tab, "New search")
    press(tab, "Load the demo data")
    expect(tab.get_by_label("Name of attack 3")).to_have_value("cw")
    expect(tab.get_by_role("button", name="Start search")).to_be_enabled()
