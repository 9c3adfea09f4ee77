"""Which workers are alive and which tasks each holds, on Redis's clock, so that it survives a database outage."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import Redis

from sipts_workers.broker import own_queue
from sipts_workers.messages import KEEP_SECONDS

KEY = "sipts:workers"
BEAT_SECONDS = 0.5
ALIVE_SECONDS = 5.0


@dataclass(frozen=True)
class WorkerReport:
    slots: int
    seen: float
    held_tasks: list[str]
    """The tasks that it had taken and not yet answered, at `seen` or a moment later."""


@dataclass(frozen=True)
class LiveWorkers:
    now: float
    workers: dict[str, WorkerReport]


def send_report(redis: Redis, worker: str, slots: int, held_tasks: Callable[[], list[str]]) -> None:
    now = redis_seconds(redis.time())  # Read first, so that the list is never older than its date.
    together = redis.pipeline()
    together.hset(KEY, worker, json.dumps([slots, now, held_tasks()]))
    together.expire(KEY, KEEP_SECONDS)
    together.execute()


def remove(redis: Redis, worker: str) -> None:
    redis.delete(own_queue(worker))
    redis.hdel(KEY, worker)


def read(redis: Redis) -> LiveWorkers:
    """The live workers. The others are removed, and come back with their next beat if they only stalled."""
    together = redis.pipeline()
    together.time()
    together.hgetall(KEY)
    time, entries = together.execute()
    live = LiveWorkers(redis_seconds(time), {})
    for name, entry in entries.items():
        report = WorkerReport(*json.loads(entry))
        if report.seen > live.now - ALIVE_SECONDS:
            live.workers[name.decode()] = report
        else:
            remove(redis, name.decode())
    return live


def redis_seconds(time: Any) -> float:
    """From the reply to Redis's TIME."""
    return time[0] + time[1] / 1e6
