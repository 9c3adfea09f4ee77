"""Clients that stall, against the real service, and against its app with smaller limits."""

import asyncio
import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import pytest
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from websockets.sync.client import connect

from sipts_service import bodies, connections, limits
from sipts_service.app import make_app
from sipts_service.following import Follower, Served
from sipts_service.metrics import Metrics
from sipts_service.monitor import Monitor
from sipts_service.protocol import ParserChooser
from sipts_service.site import Site
from tests.servers import eventually
from tests.service.serving import serving
from tests.service.sockets import FEW_FILES, crowd, post_head, read_until_closed, status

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


@contextmanager
def running(app, protocol=ParserChooser):
    limited, (listener, url) = connections.ConnectionLimits(), Site().listen()
    config = uvicorn.Config(limited.app(app), http=limited.protocol(protocol), lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def small_budget(model, monkeypatch):
    monkeypatch.setattr(limits, "HELD_BODY_BYTES", MIB)
    monkeypatch.setattr(bodies, "CHECK_SECONDS", 0.05)
    metrics = Metrics()
    with running(make_app(Follower(Served(model, "m"), None, metrics), Monitor(len, metrics), metrics, Site())) as url:
        yield url


def test_stalled_uploads_give_up_their_memory_to_one_that_moves(small_budget, clean, monkeypatch):
    monkeypatch.setattr(limits, "LAG_SECONDS", 0.5)
    with crowd(small_budget, [post_head(9 * MIB) + bytes(2 * MIB)] * 2) as stalled:
        assert httpx.post(f"{small_budget}/v1/detect", content=clean[0] + bytes(4 * MIB), trust_env=False).is_success
        assert status(select.select(stalled, [], [], 60)[0][0]) == 408


def test_bodies_that_together_exceed_the_budget_are_all_judged_within_it(small_budget, clean, monkeypatch):
    held, room_for_more_of = [], bodies.BodyBudget.room_for_more_of

    def watch(budget, body):
        held.append(budget.held_bytes)
        return room_for_more_of(budget, body)

    async def send_all():
        async with httpx.AsyncClient(base_url=small_budget, trust_env=False, timeout=60) as client:
            return await asyncio.gather(
                *(client.post("/v1/detect", content=clean[0] + bytes(4 * MIB)) for _ in range(8))
            )

    monkeypatch.setattr(bodies.BodyBudget, "room_for_more_of", watch)
    monkeypatch.setattr(limits, "LAG_SECONDS", 60)
    assert all(response.is_success for response in asyncio.run(send_all()))
    assert max(held) < MIB + 2 * 4 * MIB + 8 * MIB // 2  # The budget, the two oldest, and one read of each.


def test_a_body_times_out(small_budget, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_SECONDS", 0.1)
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    with crowd(small_budget, [post_head(length) + b"half" for length in (MIB, 100)]) as [large, small]:
        assert (status(large), read_until_closed(small)) == (408, 0)


async def plain_app(scope, receive, send):
    """It has no limits of its own, as the dashboard has none."""
    with suppress(ClientDisconnect):
        if scope["path"] != "/refuse":
            await Request(scope, receive).body()
        await asyncio.sleep(1.2 if scope["path"] == "/slow" else 0)
        await Response(bytes(32 * MIB if scope["path"] == "/large" else 1))(scope, receive, send)


@pytest.fixture
def impatient(monkeypatch):
    for name, seconds in {"TICK_SECONDS": 0.05, "HEAD_SECONDS": 0.5, "STALL_SECONDS": 0.5}.items():
        monkeypatch.setattr(connections, name, seconds)
    with running(plain_app) as url:
        yield url


def test_silent_connections_are_closed(impatient):
    with crowd(impatient, [b"", b"GET / HT", post_head(9) + b"half"]) as clients:
        assert [read_until_closed(client) for client in clients] == [0, 0, 0]


@pytest.mark.parametrize("start", [b"GET /", post_head(MIB), post_head(MIB, "/refuse"), post_head(0) + b"GET /"])
def test_a_byte_now_and_then_buys_no_time(impatient, start):
    with crowd(impatient, [start]) as [client], pytest.raises(ConnectionError):
        for _ in range(3000):
            client.sendall(b"a")
            time.sleep(0.02)


def test_a_client_that_does_not_read_is_dropped(impatient):
    with crowd(impatient, [post_head(0, "/large")]) as [client]:
        errors = select.poll()
        errors.register(client, select.POLLERR)
        eventually(lambda: errors.poll(0) or not client.send(b"\n"))  # A closed socket answers with a reset.
        assert read_until_closed(client) < 32 * MIB


def test_slow_but_steady_clients_and_slow_answers_are_left_alone(impatient):
    def pieces():
        for _ in range(25):
            time.sleep(0.03)
            yield bytes(connections.PROGRESS_BYTES)

    with httpx.Client(base_url=impatient, trust_env=False, timeout=60) as client:
        assert client.get("/slow").is_success
        with client.stream("POST", "/large", content=pieces()) as response:
            assert sum(time.sleep(0.03) or len(piece) for piece in response.iter_bytes(MIB)) == 32 * MIB


def test_a_quiet_websocket_is_left_alone(impatient):
    async def late_greeter(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await asyncio.sleep(2 * connections.HEAD_SECONDS)
        await send({"type": "websocket.send", "text": "hello"})

    with running(late_greeter, HttpToolsProtocol) as url:
        address = urlsplit(url)
        with connect(
            f"ws://{address.netloc}", sock=socket.create_connection((address.hostname, address.port))
        ) as client:
            assert client.recv() == "hello"


def test_endless_headers_are_cut_off_and_a_refused_body_is_not(monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 600)
    with running(plain_app) as url:
        with crowd(url, [b"GET / HTTP/1.1\r\nLong: " + b"a" * 2 * MIB]) as [client]:
            assert read_until_closed(client) == 0
        with crowd(url, [post_head(8 * MIB, "/refuse")]) as [client]:
            assert status(client) == 200
            client.sendall(bytes(8 * MIB) + post_head(0))
            while b"200 OK" not in (data := client.recv(4096)):
                assert data
