"""What pages say, checked with no browser."""

import math
import time

import cv2
import numpy as np
import pytest

from sipts import Settings
from sipts.pipeline import Pipeline
from sipts_dashboard.pages import job as job_page
from sipts_dashboard.ui import button_presses, routes, text
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store.events import Flagged
from sipts_store.sequence_history import Query


def html(shown):
    return "\n".join(element.proto.body for element in shown.get("html"))


def button(shown, label):
    return next(button for button in shown.button if button.label == label)


@pytest.fixture
def search(store, runners, sets, tiny):
    def run(settings=tiny, **attacks):
        [job] = submit_images(store, sets["clean"], {name: sets[key] for name, key in attacks.items()}, settings)
        return run_to_end(store, runners, job)

    return run


@pytest.mark.parametrize("page", ["datasets", "search", "jobs", "sequences", "assemble", "published", "monitor"])
def test_an_empty_page_says_what_to_do(view, page):
    assert "<h3>" in html(view(page))


@pytest.mark.parametrize(
    ("page", "query", "line"),
    [
        ("jobs", {"job": "7"}, "There is no job 7"),
        ("jobs", {"job": "<b>"}, "&lt;b&gt;&#39; is not a job number"),
        ("datasets", {"dataset": "9" * 30}, "is not a dataset number"),
        ("sequences", {"sequence": "sparkle"}, "No filter named"),
        ("published", {"model": "/etc/hosts"}, "no such file or published model"),
    ],
)
def test_a_bad_address_gets_one_line(view, page, query, line):
    assert line in html(view(page, **query))


def test_the_form_has_every_setting_and_explains_a_refusal(view, search, store):
    search(signs="signs")
    form = view("search", clone="1", method="paper")
    kinds = "selectbox", "multiselect", "toggle", "number_input", "text_input", "text_area"
    wanted = {*Settings.names_for("paper"), *Pipeline.model_fields} - {"pipeline"}
    assert {widget.key for kind in kinds for widget in getattr(form, kind)} >= wanted
    form.text_area("start_with").set_value("sparkle")
    assert "No filter named" in html(button(form, "Start search").click().run())
    assert len(store.jobs.page()) == 1


def test_a_double_click_acts_once(view, search, store, monkeypatch):
    monkeypatch.setattr(button_presses, "ECHO_SECONDS", math.inf)
    monkeypatch.setattr(routes.Route, "go", lambda route, **query: None)

    def click_twice(shown, label):
        for _ in range(2):
            assert not button(shown, label).click().run().exception

    model = search(signs="signs").model
    click_twice(view("search", clone="1"), "Start search")
    assert len(store.jobs.page()) == 2

    for _ in range(3):
        store.models.set_alias(str(store.models.publish("guard", model)), "production")
    click_twice(view("published", model="guard:3"), "Undo its last move")
    assert store.models.find("guard@production").version == 2

    shown = view("jobs", job="1")
    shown.text_input[0].set_value("guard")
    click_twice(shown, "Publish")
    assert store.models.find("guard").version == 4


def test_a_rate_is_not_rounded_to_none_or_all():
    shares = 0, 0.0004, 0.012, 0.9996, 1 - 1e-16
    assert list(map(text.percent, shares)) == ["0.0%", "0.04%", "1.2%", "99.96%", "100.0%"]


def test_a_workers_words_are_not_read_as_markdown(view, store, sets, tiny, monkeypatch):
    note = "<w> lacks __my_filter__"
    submit_images(store, sets["clean"], {"signs": sets["signs"]}, tiny)
    monkeypatch.setattr(job_page, "stage", lambda job: note)
    shown = view("jobs", job="1")
    assert "&lt;w&gt; lacks __my_filter__" in html(shown)
    assert [bar.proto.text for bar in shown.get("progress")] == [""]


def test_a_search_at_chance_says_so_and_cannot_be_published(view, search):
    assert not search(nothing="more").report.better_than_chance
    shown = view("jobs", job="1")
    assert "No better than chance" in html(shown)
    assert button(shown, "Publish").disabled


def test_only_a_finalist_is_measured_unasked(view, search, store):
    search(Settings.of(population=12, generations=2, strict=True), signs="signs")
    tried = store.history.evaluations(Query("newest"), 100)
    other = next(row.sequence for row in tried if row.validation_f1 is None)
    shown = view("sequences", sequence=other, job="1")
    assert "Validation F1" not in html(shown)
    assert "Validation F1" in html(button(shown, "Measure it").click().run())


def test_the_pool_follows_its_edits_and_hides_the_test_part(view, search):
    first = search(signs="signs").model.members[0].sequence
    search(dots="dots")
    shown = view("assemble", jobs=["1", "2"])
    assert "mean of 2 attacks" in html(shown)
    assert "Test" not in html(shown)
    shown.multiselect("pin").select(first)
    assert "both pinned and excluded" in html(shown.multiselect("exclude").select(first).run())


def test_jobs_and_versions_compare(view, search, store):
    for result in (
        search(signs="signs"),
        search(Settings.of(method="paper", population=6, generations=2), dots="dots"),
    ):
        store.models.publish("guard", result.model)
    store.models.set_alias("guard:2", "production")
    assert "lbp" in html(view("jobs", job="2"))
    assert "Attacked images" in html(view("jobs", compare=["1", "2"]))
    for compared in (view("jobs", compare=["1", "2"]), view("published", compare=["guard:1", "guard@production"])):
        assert "F1 on signs" in html(compared)
        assert "F1 on dots" in html(compared)


def test_the_monitor_shows_strangers_text_as_text(view, store):
    image = cv2.imencode(".png", np.zeros((600, 9), np.uint8))[1].tobytes()
    now, source = time.time(), '"><script>'
    store.events.add([Flagged(now - age, source, 3, "fgsm", "guard", 1, image) for age in (1, 2, 3 * 86400)])
    store.events.add([Flagged(now, "broken", 3, "cw", "guard.sipts", None, b"<svg>")])
    day, week = html(view("monitor")), html(view("monitor", period="Week", attack="fgsm"))
    assert (day.count("<img"), week.count("<img")) == (2, 3)
    assert ("not an image" in day, "not an image" in week) == (True, False)
    assert "<script>" not in day
