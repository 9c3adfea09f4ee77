import asyncio
import re
import socket
import subprocess
import sys

import httpx
import pytest
from starlette.responses import PlainTextResponse

from sipts_cli.main import run
from sipts_dashboard.access import HEALTH, AccessCheck
from sipts_web.settings import ServerSettings
from tests.servers import eventually
from tests.sockets import FEW_FILES, crowd

HOST = "localhost:8501"
PAGES = PlainTextResponse("pages")


def ask(settings, method, path, **options):
    return ask_gate(AccessCheck(PAGES, settings), method, path, **options)


def ask_gate(gate, method, path, address="127.0.0.1", **options):
    async def send():
        transport = httpx.ASGITransport(gate, client=(address, 1))
        async with httpx.AsyncClient(transport=transport, base_url=f"http://{HOST}") as client:
            return await client.request(method, path, **options)

    return asyncio.run(send())


def streams(settings, headers):
    """Whether a WebSocket with these headers reaches the pages."""
    sent = []

    async def send(message):
        sent.append(message["type"])

    async def accept(scope, receive, send):
        await send({"type": "websocket.accept"})

    raw = [(name.encode(), value.encode()) for name, value in ({"host": HOST} | headers).items()]
    asyncio.run(AccessCheck(accept, settings)({"type": "websocket", "path": "/stream", "headers": raw}, None, send))
    return sent == ["websocket.accept"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": f"http://{HOST}"}, 200),
        ({"host": "[::1]:8501"}, 200),
        ({"host": "rebound.example:8501", "origin": "http://rebound.example:8501"}, 421),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_loopback_serves_only_its_own_pages(headers, status):
    response = ask(ServerSettings(), "GET", "/", headers=headers)
    assert (response.status_code, streams(ServerSettings(), headers)) == (status, status == 200)
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize("origin", [f"http://{HOST}", "https://proxy.example"])
def test_a_token_guards_all_but_the_health_check(origin):
    settings, headers = ServerSettings(token="sésame"), {"origin": origin, "host": origin.partition("//")[2]}
    assert ask(settings, "GET", HEALTH).status_code == 200
    assert [ask(settings, method, "/media/x").status_code for method in ("GET", "PUT")] == [401, 401]
    assert ask(settings, "POST", "/", data={"token": "sesame"}).status_code == 401
    assert not streams(settings, headers)

    response = ask(settings, "POST", "/jobs?job=3", data={"token": "sésame"}, headers=headers)
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    assert (response.headers["location"], "Secure" in attributes) == ("/jobs?job=3", origin.startswith("https"))
    headers["cookie"] = cookie
    assert (ask(settings, "GET", "/", headers=headers).text, streams(settings, headers)) == ("pages", True)
    assert not streams(settings, headers | {"origin": "http://localhost:3000"})


def sign_in(gate, token, address="127.0.0.1"):
    return ask_gate(gate, "POST", "/", address, data={"token": token})


def status_with(gate, signed_in):
    return ask_gate(gate, "GET", "/", headers={"cookie": signed_in.headers["set-cookie"].split(";")[0]}).status_code


def test_wrong_tokens_stop_sign_ins_from_their_address_and_sign_no_one_out():
    gate = AccessCheck(PAGES, ServerSettings(token="right"))
    signed_in = sign_in(gate, "right")
    assert [sign_in(gate, "wrong").status_code for _ in range(12)] == [401] * 10 + [429] * 2
    assert (sign_in(gate, "right").status_code, sign_in(gate, "right", "127.0.0.2").status_code) == (429, 303)
    assert status_with(gate, signed_in) == 200


def test_many_addresses_share_one_limit():
    gate = AccessCheck(PAGES, ServerSettings(token="right"))
    assert [sign_in(gate, "wrong", f"127.0.0.{n}").status_code for n in range(101)] == [401] * 100 + [429]


def test_the_limit_lifts(monkeypatch):
    monkeypatch.setattr("sipts_dashboard.sign_in_limit.SECONDS", 0.5)
    monkeypatch.setattr("sipts_dashboard.sign_in_limit.FROM_ONE_ADDRESS", 1)
    gate = AccessCheck(PAGES, ServerSettings(token="right"))
    eventually(lambda: sign_in(gate, "wrong").status_code == 429)
    eventually(lambda: sign_in(gate, "right").status_code == 303)


def test_cookies_are_no_way_round_the_limit_and_a_stale_one_counts_once():
    def cookie_for(token):
        return sign_in(AccessCheck(PAGES, ServerSettings(token=token)), token)

    gate, stale = AccessCheck(PAGES, ServerSettings(token="right")), cookie_for("last month's")
    assert {status_with(gate, stale) for _ in range(20)} == {401}
    assert status_with(gate, cookie_for("right")) == 200
    assert {status_with(gate, cookie_for(guess)) for guess in [*"abcdefghi", "right"]} == {401}


def test_silent_connections_do_not_keep_others_out(tmp_path):
    with (log := tmp_path / "log").open("w") as stream:
        command = [*FEW_FILES, sys.executable, "-m", "sipts_cli", "dashboard", "--port", "0"]
        process = subprocess.Popen(command, stderr=stream)
    try:
        url = eventually(lambda: re.search(r"is at (\S+)\n", log.read_text()))[1]
        assert httpx.get(url + HEALTH, trust_env=False, timeout=60).is_success
        with crowd(url, [b"", b"GET / HTT"] * 150):
            assert httpx.get(url + HEALTH, trust_env=False, timeout=60).is_success
    finally:
        process.kill()
        process.wait()


def test_an_open_address_needs_a_token(capsys):
    assert run(["dashboard", "--host", "0.0.0.0", "--port", "0"]) == 2
    assert "Set SIPTS_TOKEN" in capsys.readouterr().err


def test_a_taken_port_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["dashboard", "--port", str(taken.getsockname()[1])]) == 2
    assert capsys.readouterr().err.startswith("sipts: Cannot listen on 127.0.0.1")
