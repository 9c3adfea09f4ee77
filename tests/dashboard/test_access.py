import asyncio
import socket

import httpx
import pytest
from starlette.responses import PlainTextResponse

from sipts_cli.main import run
from sipts_dashboard.access import HEALTH, Gate
from sipts_service.site import Site

HOST = "localhost:8501"
PAGES = PlainTextResponse("pages")


def ask(site, method, path, **options):
    async def send():
        transport = httpx.ASGITransport(Gate(PAGES, site))
        async with httpx.AsyncClient(transport=transport, base_url=f"http://{HOST}") as client:
            return await client.request(method, path, **options)

    return asyncio.run(send())


def streams(site, headers):
    """Whether a WebSocket with these headers reaches the pages."""
    sent = []

    async def send(message):
        sent.append(message["type"])

    async def accept(scope, receive, send):
        await send({"type": "websocket.accept"})

    raw = [(name.encode(), value.encode()) for name, value in ({"host": HOST} | headers).items()]
    asyncio.run(Gate(accept, site)({"type": "websocket", "path": "/stream", "headers": raw}, None, send))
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
    response = ask(Site(), "GET", "/", headers=headers)
    assert (response.status_code, streams(Site(), headers)) == (status, status == 200)
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize("origin", [f"http://{HOST}", "https://proxy.example"])
def test_a_token_guards_all_but_the_health_check(origin):
    site, headers = Site(token="sésame"), {"origin": origin, "host": origin.partition("//")[2]}
    assert ask(site, "GET", HEALTH).status_code == 200
    assert [ask(site, method, "/media/x").status_code for method in ("GET", "PUT")] == [401, 401]
    assert ask(site, "POST", "/", data={"token": "sesame"}).status_code == 401
    assert not streams(site, headers)

    response = ask(site, "POST", "/jobs?job=3", data={"token": "sésame"}, headers=headers)
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    assert (response.headers["location"], "Secure" in attributes) == ("/jobs?job=3", origin.startswith("https"))
    headers["cookie"] = cookie
    assert (ask(site, "GET", "/", headers=headers).text, streams(site, headers)) == ("pages", True)
    assert not streams(site, headers | {"origin": "http://localhost:3000"})


def test_an_open_address_needs_a_token(capsys):
    assert run(["dashboard", "--host", "0.0.0.0", "--port", "0"]) == 2
    assert "Set SIPTS_TOKEN" in capsys.readouterr().err


def test_a_taken_port_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["dashboard", "--port", str(taken.getsockname()[1])]) == 2
    assert capsys.readouterr().err.startswith("sipts: Cannot listen on 127.0.0.1")
