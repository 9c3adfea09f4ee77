"""Faults and bounds that cannot be brought about from outside, with the app in this process."""

import asyncio
import threading

import httpx
import pytest

from sipts.images.decoding import decode
from sipts_service import judging, limits
from sipts_service.app import make_app
from sipts_service.event_recorder import EventRecorder
from sipts_service.metrics import Metrics
from sipts_service.served_model import ModelFollower, ServedModel
from sipts_web.settings import ServerSettings


@pytest.fixture
def post(model):
    """Sends each body at once, and returns the responses."""
    metrics = Metrics()
    app = make_app(
        ModelFollower(ServedModel(model, "digits"), None, metrics),
        EventRecorder(len, metrics),
        metrics,
        ServerSettings(),
    )

    async def send(bodies):
        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.post("/v1/detect", content=body) for body in bodies))

    return lambda *bodies: asyncio.run(send(bodies))


def test_a_failure_in_detection_never_passes_as_clean(post, clean, monkeypatch):
    monkeypatch.setattr(judging, "judge", lambda *_: 1 / 0)
    answers = [(r.status_code, r.json()["adversarial"]) for r in post(clean[0], clean[1], b"not small")]
    assert answers == [(500, None)] * 3


def test_small_images_share_a_batch_and_large_ones_leave_the_loop(post, clean, monkeypatch):
    calls, judge = [], judging.judge

    def spy(served, uploads, record):
        calls.append((len(uploads), threading.current_thread() is threading.main_thread()))
        return judge(served, uploads, record)

    monkeypatch.setattr(judging, "judge", spy)
    assert all(r.is_success for r in post(*clean[:5], clean[0] + bytes(limits.SMALL_BODY_BYTES)))
    assert sorted(calls) == [(1, False), (5, True)]


def test_the_backlog_is_bounded_and_drops_images_before_events(model, attacked, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_EVENTS", 5)
    monkeypatch.setattr(limits, "WAITING_EVENT_BYTES", 3 * decode(attacked[0], "").pixels.nbytes)
    metrics, stored = Metrics(), []
    recorder = EventRecorder(stored.extend, metrics)
    judging.judge(ServedModel(model, "digits"), [judging.Upload("", attacked[0])] * 6, recorder.record)
    with recorder.running():
        assert metrics.registry.get_sample_value("sipts_events_lost_total", {"cause": "backlog"}) == 1
        assert metrics.registry.get_sample_value("sipts_event_images_lost_total") == 2
    assert [bool(event.image) for event in stored] == [True, True, True, False, False]
