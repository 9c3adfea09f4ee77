"""Clients that stall, against an app with no limits of its own and a server with small ones."""

import asyncio
import select
import socket
import time
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from websockets.sync.client import connect

from sipts_web import connections
from tests.servers import eventually
from tests.sockets import crowd, post_head, read_until_closed, status
from tests.web.running import running

MIB = 1 << 20


async def plain_app(scope, receive, send):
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

    with running(late_greeter, websockets=True) as url:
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
