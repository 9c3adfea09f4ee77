"""Addresses, messages and the view of the fleet. These need no workers."""

import io
import socket
import ssl

import numpy as np
import pytest

from sipts import SiptsError
from sipts_cli.main import run
from sipts_orchestrator.fleet import fleet
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import Outage
from sipts_workers.broker import Broker
from sipts_workers.messages import Reply
from sipts_workers.runners import open_runners
from tests.servers import eventually


@pytest.mark.parametrize(
    "url",
    [
        "amqp://guest:hunter2@127.0.0.1//",
        "hunter2",
        "redis://:hunter2/x@127.0.0.1/0",
        "redis://:1/hunter2@127.0.0.1/0",
        "redis://:hunter2#x@127.0.0.1/0",
        "redis://127.0.0.1:1?hunter2@127.0.0.1/0",
        "redis://:[hunter2@127.0.0.1/0",
        "redis://127.0.0.1/0?password=hunter2",
        "rediss://:hunter2@127.0.0.1/0?ssl_cert_reqs=",
        "rediss://:hunter2@127.0.0.1/0?ssl_cert_reqs=CERT_REQUIRED",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(SiptsError, match="SIPTS_BROKER_URL") as refusal:
        Broker(url)
    assert "hunter2" not in str(refusal.value)


def test_tls_checks_certificates_unless_told_otherwise():
    with Broker("rediss://:hunter2@127.0.0.1:1/0") as broker:
        assert broker.celery.connection_for_write().ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}
        assert broker.location == "rediss://127.0.0.1:1/0"


@pytest.mark.filterwarnings("error")
def test_another_applications_celery_settings_are_ignored(monkeypatch):
    for name in ("CELERY_BROKER_URL", "CELERY_LOADER", "CELERY_CONFIG_MODULE", "DJANGO_SETTINGS_MODULE"):
        monkeypatch.setenv(name, "elsewhere")
    with Broker("redis://127.0.0.1:1/0") as broker:
        assert broker.celery.connection_for_write().host == "127.0.0.1:1"


def test_as_many_jobs_as_an_orchestrator_may_run_can_each_wait_on_redis(redis):
    with Broker(redis.url()) as broker:
        assert len({broker.redis.connection_pool.get_connection() for _ in range(256)}) == 256


def test_a_redis_that_lacks_a_command_is_called_too_old(redis):
    with Broker(redis.url()) as broker, pytest.raises(Outage, match="needs Redis 7"), broker.errors_as_outages():
        broker.redis.execute_command("FROM-A-LATER-VERSION")


def test_a_worker_needs_a_broker(capsys):
    assert run(["worker"]) == 2
    assert "SIPTS_BROKER_URL" in capsys.readouterr().err


def test_a_reply_is_never_unpickled():
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        Reply.from_bytes(Reply("task", "worker", "done").to_bytes() + pickled.getvalue())


def test_threads_count_as_a_worker_while_they_are_open(store, sets, tiny):
    with open_runners(store, 3) as runners:
        run_to_end(store, runners, *submit_images(store, sets["clean"], {"dots": sets["dots"]}, tiny))
        seen = eventually(lambda: any(worker.tasks_done for worker in fleet(store).alive) and fleet(store))
        assert (seen.slots, seen.broker, seen.queued_tasks) == (3, None, None)
    eventually(lambda: not fleet(store).workers)


def test_the_fleet_reports_a_wrong_password_without_it(store, redis, monkeypatch):
    monkeypatch.setenv("SIPTS_BROKER_URL", redis.url().replace(redis.password, "hunter2"))
    seen = fleet(store)
    assert "password" in seen.problem and "hunter2" not in repr(seen)


def test_the_fleet_gives_up_on_a_silent_broker(store, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("SIPTS_BROKER_URL", f"redis://127.0.0.1:{silent.getsockname()[1]}")
        assert "Timeout" in fleet(store).problem
