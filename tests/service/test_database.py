import io
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from sipts.images.decoding import decode
from sipts.pipeline import Pipeline
from sipts_store import open_store
from tests.service.serving import expected, serving, until


@pytest.fixture
def store(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/sipts.db") as store:
        yield store


def test_an_alias_is_followed_without_a_dropped_request(store, model, attacked, tmp_path):
    store.models.publish("digits", model)
    store.models.publish("digits", model.changed(threshold=1e30))
    store.models.set_alias("digits:1", "production")
    answers = []

    def ask_until_moved(service):
        response = service.detect(attacked[0])
        answers.append((response.status_code, response.headers["SIPTS-Model"], response.json()["adversarial"]))
        return response.headers["SIPTS-Model"] == "digits:2"

    with serving("digits@production", tmp_path) as service, ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(until, lambda: ask_until_moved(service)) for _ in range(4)]
        until(lambda: answers)
        store.models.set_alias("digits:2", "production")
        for client in clients:
            client.result()
        assert set(answers) == {(200, "digits:1", True), (200, "digits:2", False)}
        assert service.metric("sipts_model_info", model="digits:2") == 1
    assert store.events.count() == answers.count((200, "digits:1", True))


def test_a_name_is_followed_through_an_outage(store, model, clean, tmp_path):
    store.models.publish("digits", model)
    with serving("digits", tmp_path) as service, closing(sqlite3.connect(tmp_path / "sipts.db")) as database:
        database.execute("ALTER TABLE models RENAME TO away")
        until(lambda: service.metric("sipts_model_refresh_failures_total"))
        assert service.detect(clean[0]).json()["adversarial"] is False
        database.execute("ALTER TABLE away RENAME TO models")
        store.models.publish("digits", model)
        until(lambda: service.detect(clean[0]).headers["SIPTS-Model"] == "digits:2")


def test_flagged_inputs_are_recorded_once_a_locked_database_is_free(store, model, clean, attacked, tmp_path):
    store.models.publish("digits", model)
    began = time.time()
    with serving("digits:1", tmp_path) as service, closing(sqlite3.connect(tmp_path / "sipts.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        verdict = service.detect(attacked[0], params={"source": "<b>é\n';--"}).json()
        service.client.post("/v1/detect/batch", files=[("images", ("a", clean[0])), ("images", ("b", attacked[1]))])
        assert service.metric("sipts_events_waiting") == 2
        database.rollback()
        until(lambda: service.metric("sipts_events_stored_total") == 2)
    second, first = store.events.page()
    assert (first.source, first.score, first.attack) == ("<b>é\n';--", verdict["score"], "fgsm")
    assert (first.model, first.version, second.source) == ("digits", 1, "b")
    assert began < first.time <= second.time
    for event, sent in zip((first, second), attacked[:2], strict=True):
        assert (decode(store.events.image(event.id), "").pixels == decode(sent, "").pixels).all()


def test_only_the_judged_pixels_are_kept_and_they_give_the_verdict_again(store, model, model_file, attacked, tmp_path):
    with serving(model_file, tmp_path) as service:
        verdict = service.detect(attacked[0] + bytes(8 << 20)).json()
    [event] = store.events.page()
    kept = decode(store.events.image(event.id), "request")
    assert event.size < kept.pixels.nbytes + 1024
    assert expected(model, store.events.image(event.id)) == verdict


def test_of_a_large_photo_only_what_the_pipeline_makes_is_kept(store, model, attacked, tmp_path):
    model.changed(pipeline=Pipeline(resize=28, interpolation="nearest")).save(tmp_path / "photos.sipts")
    Image.open(io.BytesIO(attacked[0])).resize((3500, 3500), Image.Resampling.NEAREST).save(
        photo := io.BytesIO(), "PNG"
    )
    with serving(tmp_path / "photos.sipts", tmp_path) as service:
        verdict = service.detect(photo.getvalue()).json()
    [event] = store.events.page()
    kept = store.events.image(event.id)
    assert np.array_equal(decode(kept, "").pixels, decode(attacked[0], "").pixels)
    assert expected(model, kept) == verdict


def test_a_file_is_served_without_a_database_until_one_appears(model_file, attacked, tmp_path):
    with serving(model_file, tmp_path, SIPTS_DATABASE_URL=f"sqlite:///{tmp_path}/later/sipts.db") as service:
        assert service.detect(attacked[0]).json()["adversarial"] is True
        until(lambda: service.metric("sipts_events_lost_total", cause="database") == 1)
        (tmp_path / "later").mkdir()
        service.detect(attacked[0])
        until(lambda: service.metric("sipts_events_stored_total") == 1)
