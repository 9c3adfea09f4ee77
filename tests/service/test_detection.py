import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import cv2
import httpx
import numpy as np
import pytest

from sipts.demo import sample
from sipts.images.read import read
from sipts_service import limits
from tests.service.serving import expected, serving

FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def encoded(suffix, *shape):
    return cv2.imencode(suffix, np.full(shape, 90, np.uint8))[1].tobytes()


def part(data):
    return b'--b\r\nContent-Disposition: form-data; name="images"\r\n\r\n' + data + b"\r\n"


def assert_refused(response, status):
    assert response.status_code == status
    assert response.json()["adversarial"] is None and response.json()["error"]


def test_concurrent_requests_each_get_the_librarys_verdict(service, model, clean, attacked):
    images = [*clean, b"junk", clean[0][:60], encoded(".png", 30, 26), *attacked] * 2
    with ThreadPoolExecutor(16) as pool:
        responses = pool.map(lambda n: service.detect(images[n], params={"source": n}), range(len(images)))
    assert [r.json() for r in responses] == [expected(model, data, str(n)) for n, data in enumerate(images)]


@pytest.mark.parametrize(
    "kind", ["image/jpeg", "application/json", "application/x-www-form-urlencoded", *FORM.values()]
)
def test_the_content_type_is_ignored(service, model, attacked, kind):
    response = service.detect(attacked[0], headers={"Content-Type": kind})
    assert (response.status_code, response.json()) == (200, expected(model, attacked[0]))
    assert response.headers["SIPTS-Model"] == "digits%20%C3%A9.sipts"


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".webp", ".tiff"])
def test_other_formats_and_chunked_bodies(service, model, suffix):
    data = encoded(suffix, 28, 28)
    response = service.detect(iter([data[:20], data[20:]]))
    assert (response.status_code, response.json()) == (200, expected(model, data))


def test_an_offer_of_http_2_is_declined_and_the_image_judged(service, model, clean):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    with httpx.Client(base_url=service.url, headers=offer, trust_env=False) as client:
        for data in clean[0], clean[1] + bytes(limits.SMALL_BODY_BYTES):
            assert client.post("/v1/detect", content=data).json() == expected(model, data)


def test_a_misdirected_request_is_told_where_to_go(service, clean):
    for response, status, advice in (
        (service.client.post("/v1/detect", files={"image": clean[0]}), 415, "/v1/detect/batch"),
        (service.client.post("/v1/detect/", content=clean[0]), 404, "/v1/detect"),
        (service.client.get("/v1/detect"), 405, "POST"),
    ):
        assert_refused(response, status)
        assert advice in response.json()["error"]


UNJUDGED = {
    "empty": b"",
    "text": b"hello",
    "PNG header": encoded(".png", 28, 28)[:18],
    "JPEG header": encoded(".jpg", 28, 28)[:30],
    "transparent": encoded(".png", 28, 28, 4),
    "small": encoded(".png", 5, 5),
    "large": encoded(".png", 2000, 3000),
}


@pytest.mark.parametrize("data", UNJUDGED.values(), ids=UNJUDGED)
def test_an_unjudged_image_gets_the_librarys_error(service, model, data):
    response = service.detect(data)
    assert_refused(response, 422)
    assert response.json() == expected(model, data)


def test_a_batch_is_answered_in_order(service, model, clean, attacked):
    images = {"é 1.png": clean[0], "other size": encoded(".png", 30, 26), "b.png": attacked[0]}
    for status, extra in (200, {}), (422, {"junk": b"junk", "last.png": clean[1]}):
        sent = (images | extra).items()
        response = service.client.post("/v1/detect/batch", files=[("images", file) for file in sent])
        assert response.status_code == status
        assert response.json() == {"verdicts": [expected(model, data, name) for name, data in sent]}


def test_a_batch_has_a_limit(service, clean):
    def send(count):
        return service.client.post("/v1/detect/batch", content=part(clean[0]) * count + b"--b--\r\n", headers=FORM)

    assert send(limits.MAX_BATCH_IMAGES).json()["verdicts"][-1]["source"] == f"[{limits.MAX_BATCH_IMAGES - 1}]"
    assert_refused(send(limits.MAX_BATCH_IMAGES + 1), 413)
    assert_refused(send(0), 400)


def test_a_malformed_batch_is_refused(service, clean):
    assert_refused(service.client.post("/v1/detect/batch", content=clean[0]), 415)
    for body in b"junk", part(clean[0]) * 2:
        assert_refused(service.client.post("/v1/detect/batch", content=body, headers=FORM), 400)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_long_body_is_refused_before_its_end(service, chunked):
    connection = HTTPConnection(service.client.base_url.host, service.client.base_url.port, timeout=60)
    too_many = limits.MAX_BODY_BYTES + 1
    connection.putrequest("POST", "/v1/detect")
    connection.putheader(*(("Transfer-Encoding", "chunked") if chunked else ("Content-Length", too_many)))
    connection.endheaders(b"%x\r\n%s\r\n" % (too_many, bytes(too_many)) if chunked else None)
    assert connection.getresponse().status == 413
    connection.close()


def test_metrics_count_verdicts_and_hold_no_clients_text(service, clean, attacked):
    def counts():
        return [service.metric("sipts_images_total", verdict=kind) for kind in ("clean", "flagged", "unjudged")]

    before = counts()
    for data in clean[0], *attacked[:2], b"", b"", b"":
        service.detect(data, params={"source": "private"})
    assert_refused(service.client.get("/private"), 404)
    assert np.subtract(counts(), before).tolist() == [1, 2, 3]
    assert service.metric("sipts_request_seconds_count", route="/v1/detect", status="422") >= 3
    assert "private" not in service.client.get("/metrics").text


def test_scores_are_counted_from_the_threshold(service, clean, attacked):
    def counts():
        return [service.metric("sipts_score_bucket", le=bound) for bound in ("0.0", "+Inf")]

    before = counts()
    for data in clean[0], *attacked[:2], b"":
        service.detect(data)
    assert np.subtract(counts(), before).tolist() == [1, 3]


def test_the_service_says_when_unflagged_images_have_drifted(model, model_file, tmp_path):
    digits = np.concatenate([batch.pixels for batch in read(sample()[0])])[..., 0]
    digits = digits[~model.predict(digits)]

    def send(images):
        for image in images:
            service.detect(cv2.imencode(".png", image)[1].tobytes())
        return service.metric("sipts_drifted"), (tmp_path / "service.log").read_text().count("drifted")

    with serving(model_file, tmp_path) as service:
        assert np.isnan(service.metric("sipts_drift"))
        assert send(digits[::2][:150]) == (0, 0)
        assert send(cv2.GaussianBlur(digit, (0, 0), 1.5) for digit in digits[:300]) == (1, 1)
        assert service.metric("sipts_drift") > 0.3


def test_the_openapi_page_needs_no_other_server(service):
    page = service.client.get("/", follow_redirects=True).text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets and "https://" not in page
    assert all(asset.startswith("/") and service.client.get(asset).is_success for asset in assets)


def test_schemathesis_finds_nothing(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--seed", "1", "--max-examples", "40", "--phases", "coverage,fuzzing"]
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run"]
    run = subprocess.run(
        [*command, f"{service.url}/openapi.json", *options], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert service.metric("sipts_request_seconds_count", status="500") == 0
