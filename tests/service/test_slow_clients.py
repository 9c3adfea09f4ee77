"""Clients that stall, against the real service, and against its app with smaller limits."""

import asyncio
import select

import httpx
import pytest

from sipts_service import body_budget, limits
from sipts_service.app import make_app
from sipts_service.event_recorder import EventRecorder
from sipts_service.metrics import Metrics
from sipts_service.served_model import ModelFollower, ServedModel
from sipts_web import connections
from sipts_web.settings import ServerSettings
from tests.service.serving import serving
from tests.sockets import FEW_FILES, crowd, post_head, read_until_closed, status
from tests.web.running import running

MIB = 1 << 20


def test_more_idle_connections_than_files_do_not_keep_others_out(model_file, tmp_path):
    with serving(model_file, tmp_path, FEW_FILES, SIPTS_TOKEN="secret") as service:
        assert httpx.get(f"{service.url}/healthz", trust_env=False, timeout=60).is_success
        with crowd(service.url, [b"", b"GET /healthz HTTP/1.1\r\nHo", post_head(9) + b"half"] * 120):
            assert service.client.get("/healthz").is_success
    assert "Traceback" not in (tmp_path / "service.log").read_text()


def test_stalled_uploads_hold_up_no_other(service, clean):
    with crowd(service.url, [post_head(60 * MIB) + bytes(MIB // 8)] * 8) as stalled:
        assert service.detect(clean[0] + bytes(MIB)).is_success
        assert select.select(stalled, [], [], 0)[0] == []  # None had to time out first.


@pytest.fixture
def small_budget(model, monkeypatch):
    monkeypatch.setattr(limits, "HELD_BODY_BYTES", MIB)
    monkeypatch.setattr(body_budget, "CHECK_SECONDS", 0.05)
    metrics = Metrics()
    with running(
        make_app(
            ModelFollower(ServedModel(model, "m"), None, metrics),
            EventRecorder(len, metrics),
            metrics,
            ServerSettings(),
        )
    ) as url:
        yield url


def test_stalled_uploads_give_up_their_memory_to_one_that_moves(small_budget, clean, monkeypatch):
    monkeypatch.setattr(limits, "LAG_SECONDS", 0.5)
    with crowd(small_budget, [post_head(9 * MIB) + bytes(2 * MIB)] * 2) as stalled:
        assert httpx.post(f"{small_budget}/v1/detect", content=clean[0] + bytes(4 * MIB), trust_env=False).is_success
        assert status(select.select(stalled, [], [], 60)[0][0]) == 408


def test_bodies_that_together_exceed_the_budget_are_all_judged_within_it(small_budget, clean, monkeypatch):
    held, room_for_more_of = [], body_budget.BodyBudget.room_for_more_of

    def watch(budget, body):
        held.append(budget.held_bytes)
        return room_for_more_of(budget, body)

    async def send_all():
        async with httpx.AsyncClient(base_url=small_budget, trust_env=False, timeout=60) as client:
            return await asyncio.gather(
                *(client.post("/v1/detect", content=clean[0] + bytes(4 * MIB)) for _ in range(8))
            )

    monkeypatch.setattr(body_budget.BodyBudget, "room_for_more_of", watch)
    monkeypatch.setattr(limits, "LAG_SECONDS", 60)
    assert all(response.is_success for response in asyncio.run(send_all()))
    assert max(held) < MIB + 2 * 4 * MIB + 8 * MIB // 2  # The budget, the two oldest, and one read of each.


def test_a_body_times_out(small_budget, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.1)
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    with crowd(small_budget, [post_head(length) + b"half" for length in (MIB, 100)]) as [large, small]:
        assert (status(large), read_until_closed(small)) == (408, 0)
