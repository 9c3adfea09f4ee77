"""Replies that are too long for the link, or for the room that Redis has."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from sipts import SiptsError
from sipts.engine.tasks import Task
from sipts_workers import reply_delivery
from sipts_workers.broker import Broker
from sipts_workers.celery_runner import MAX_FAILURES
from sipts_workers.messages import Reply
from sipts_workers.runners import open_runners
from tests.servers import LOOPBACK, eventually

MB = 10**6
TASK = Task("features", "texture", "median", "a shard")
TASKS = [TASK._replace(shard=f"shard {n}") for n in range(6)]


@contextmanager
def slow_link(server, bytes_a_second):
    """The URL of the server, by a way on which what is sent to it goes at this rate."""

    def copy(source, target, rate):
        with suppress(OSError), source:
            while data := source.recv(1 << 18):
                time.sleep(len(data) / rate)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((server.host, server.port))
                for way in (near, far, bytes_a_second), (far, near, float("inf")):
                    threading.Thread(target=copy, args=way, daemon=True).start()

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield server.url().replace(f":{server.port}/", f":{listener.getsockname()[1]}/")


@pytest.fixture
def run(cluster):
    """Runs tasks, and keeps the job's notes in `run.notes`. `watch` is given each, as often as the job waits."""

    def run(tasks, watch=lambda note: None):
        deadline = time.monotonic() + 60

        def waiting(note):
            assert time.monotonic() < deadline, "the tasks never ended"
            run.notes.add(note or "")
            watch(note or "")

        with open_runners(cluster.store) as runners:
            return dict(runners(waiting)(tasks))

    run.notes = set()
    return run


@pytest.fixture
def limit_redis(cluster):
    """Leaves Redis room for so many more bytes."""
    redis = cluster.broker.redis

    def limit(room, policy="noeviction"):
        redis.config_set("maxmemory", redis.info("memory")["used_memory"] + room, "maxmemory-policy", policy)

    cluster.scale(1)
    yield limit
    redis.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")


def test_a_reply_that_takes_longer_than_any_timeout_is_computed_once(cluster, run):
    cluster.scale(0)
    cluster.rule(inflate=["median"], bytes=60 * MB)  # Far more than the sockets' buffers hold.
    with slow_link(cluster.redis, 9 * MB) as url:
        cluster.start_worker(SIPTS_BROKER_URL=url)
        try:
            assert run([TASK])[TASK].nbytes == 60 * MB
        finally:
            cluster.scale(0)
    assert len(cluster.begun()) == 1


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru"])
def test_a_reply_that_never_fits_is_noted_and_then_ends_its_job(cluster, run, limit_redis, policy):
    cluster.rule(inflate=["median"], bytes=20 * MB, retry_seconds=0.2)
    limit_redis(4 * MB, policy)
    with pytest.raises(SiptsError, match="maxmemory"):
        run([TASK])
    assert any("--shard-size" in note for note in run.notes)
    assert len(cluster.begun()) <= MAX_FAILURES + 1
    assert not cluster.broker.redis.keys("sipts:pieces:*")


def test_a_redis_full_of_replies_is_emptied_and_nothing_is_computed_again(cluster, run, limit_redis):
    redis = cluster.broker.redis
    cluster.rule(inflate=["median"], bytes=3 * MB, pace=0.3)

    def fall_behind(_):
        if cluster.begun() and not int(redis.config_get("maxmemory")["maxmemory"]):
            eventually(lambda: sum(map(redis.llen, redis.keys("sipts:replies:*"))) == 3)
            limit_redis(-MB)

    assert len(run(TASKS, fall_behind)) == len(cluster.begun()) == len(TASKS)
    assert any("maxmemory" in note for note in run.notes)


def test_any_reply_arrives_whole_or_not_at_all(redis):
    rng = np.random.default_rng(0)
    with Broker(redis.url()) as broker:
        for size in [0, *rng.integers(1, 40 * reply_delivery.SMALLEST_PIECE, 20)]:
            result = rng.integers(256, size=size, dtype=np.uint8)
            assert reply_delivery.ReplySender(broker, "worker").send(
                "run", Reply("task", "worker", "done", result=result)
            )
            if evicted := size % 2 and broker.redis.keys("sipts:pieces:*"):
                broker.redis.lpop(*evicted)
            replies, _ = reply_delivery.collect(broker.redis, "run", 16, 1)
            assert [reply.result.tobytes() for reply in replies] == ([] if evicted else [result.tobytes()])
            assert not broker.redis.keys("sipts:*")
