"""Telling a lost task from a slow one. Its age says nothing: a task is lost when it is nowhere."""

import json
from collections.abc import Mapping

from redis import Redis

from sipts_workers.live_workers import LiveWorkers, redis_seconds

GRACE_SECONDS = 1.0
"""Time for a task that has left the queue to show up among those that its worker holds."""


class LostTaskFinder:
    """A task that was sent is in a queue, in a live worker's hands, or answered."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._missing_since: dict[str, float] = {}

    def find(self, sent_to: Mapping[str, str], live: LiveWorkers) -> list[str]:
        """Of these tasks, each with its queue, those that left it and that every live worker has since denied holding.

        Leave out the tasks that were answered by the time of `live`.
        """
        missing = set(sent_to).difference(*(report.held_tasks for report in live.workers.values()))
        with self._redis.pipeline() as reading:
            for queue in {sent_to[id] for id in missing}:
                reading.lrange(queue, 0, -1)
            reading.time()
            *queues, now = reading.execute()
        missing -= {json.loads(message)["headers"].get("id") for queue in queues for message in queue}
        self._missing_since = {id: self._missing_since.get(id, redis_seconds(now)) for id in missing}
        all_heard = min((report.seen for report in live.workers.values()), default=live.now)
        return [id for id, since in self._missing_since.items() if all_heard > since + GRACE_SECONDS]

    def forget(self, id: str) -> None:
        self._missing_since.pop(id, None)
