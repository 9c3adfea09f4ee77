import socket

import pytest

from sipts import SiptsError
from sipts_web.settings import ServerSettings
from tests.service.serving import serving


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_names_are_served(service, host):
    assert service.client.get("/healthz", headers={"Host": host}).json() == {"status": "ok"}


@pytest.mark.parametrize("host", ["example.test", "localhost.example.test", "127.0.0.1.example.test", "[", ""])
def test_other_names_are_refused_on_loopback(service, clean, host):
    response = service.detect(clean[0], headers={"Host": host})
    assert (response.status_code, response.json()["adversarial"]) == (421, None)


@pytest.mark.parametrize("origin", ["http://example.test", "http://localhost:3000", "null", ""])
def test_another_sites_page_cannot_fill_the_monitor(service, attacked, origin):
    response = service.detect(attacked[0], headers={"Origin": origin})
    assert (response.status_code, response.json()["adversarial"]) == (403, None)
    assert service.detect(attacked[0], headers={"Origin": service.url}).status_code == 200


def test_a_token_is_needed_for_all_but_health(model_file, clean, tmp_path):
    with serving(model_file, tmp_path, SIPTS_TOKEN="sésame") as service:
        assert service.client.get("/healthz").status_code == 200
        for path in "/metrics", "/docs", "/openapi.json", "/healthz/", "/v1/detect/batch":
            assert service.client.get(path).status_code == 401
        for wrong in "", "Bearer", "Bearer sésam", "Bearer sésame2", "Basic sésame", "sésame":
            response = service.detect(clean[0], headers={"Authorization": wrong.encode()})
            assert (response.status_code, response.json()["adversarial"]) == (401, None)
        proxied = {"Authorization": "bearer sésame".encode(), "Host": "sipts.example.test"}
        assert service.detect(clean[0], headers=proxied).status_code == 200


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1"])
def test_another_address_needs_a_token(monkeypatch, address):
    monkeypatch.setenv("SIPTS_TOKEN", " ")
    with pytest.raises(SiptsError, match="SIPTS_TOKEN"):
        ServerSettings.from_environment(address, 0, "it is open")
    monkeypatch.setenv("SIPTS_TOKEN", "secret")
    assert ServerSettings.from_environment(address, 0, "it is open").token == "secret"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SiptsError, match="Cannot listen"):
        ServerSettings(port=taken.getsockname()[1]).listen()
