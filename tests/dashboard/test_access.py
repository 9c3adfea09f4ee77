import socket

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from sipts_cli.main import run
from sipts_dashboard.access import HEALTH, Gate

HOST = "localhost:8501"


async def greet(socket):
    await socket.accept()
    await socket.send_text("pages")


def client(**rules):
    pages = Starlette(routes=[WebSocketRoute("/stream", greet), Route("/{_:path}", PlainTextResponse("pages"))])
    return TestClient(Gate(pages, **rules), f"http://{HOST}")


def streams(client, **headers):
    try:
        with client.websocket_connect(f"ws://{HOST}/stream", headers=headers) as socket:
            return socket.receive_text() == "pages"
    except WebSocketDisconnect:
        return False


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
    local = client(loopback_name="127.0.0.1")
    response = local.get("/", headers=headers)
    assert (response.status_code, streams(local, **headers)) == (status, status == 200)
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_a_token_guards_all_but_the_health_check():
    guarded = client(token="sésame")
    assert guarded.get(HEALTH).status_code == 200
    assert [guarded.request(method, "/media/x").status_code for method in ("GET", "PUT")] == [401, 401]
    assert guarded.post("/", data={"token": "sesame"}).status_code == 401
    assert not streams(guarded)

    response = guarded.post("/jobs?job=3", data={"token": "sésame"})
    assert (response.text, response.url) == ("pages", f"http://{HOST}/jobs?job=3")
    assert streams(guarded)


def test_an_open_address_needs_a_token(capsys):
    assert run(["dashboard", "--host", "0.0.0.0", "--port", "0"]) == 2
    assert "Set SIPTS_TOKEN" in capsys.readouterr().err


def test_a_taken_port_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["dashboard", "--port", str(taken.getsockname()[1])]) == 2
    assert capsys.readouterr().err.startswith("sipts: Cannot listen on 127.0.0.1")
