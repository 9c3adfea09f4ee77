"""Telling a lost task from a slow one. Its age says nothing: a task is lost when it is nowhere."""

import json
from collections.abc import Mapping

from redis import Redis

from sipts_workers.roster import Roster

GRACE_SECONDS = 1.0
"""Time for a task that has left the queue to show up among those that its worker holds."""


class Audit:
    """A task that was sent is in a queue, in a live worker's hands, or answered. Empty the inbox between calls."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._missing_since: dict[str, float] = {}

    def lost(self, sent_to: Mapping[str, str], roster: Roster) -> list[str]:
        """Of these unanswered tasks, each with its queue, those that every live worker has since denied holding."""
        missing = set(sent_to).difference(*(presence.holding for presence in roster.workers.values()))
        for queue in {sent_to[id] for id in missing}:
            [messages] = self._redis.pipeline().lrange(queue, 0, -1).execute()
            missing -= {json.loads(message)["headers"].get("id") for message in messages}
        all_heard = min((presence.seen for presence in roster.workers.values()), default=roster.now)
        since = {id: self._missing_since.get(id, roster.now) for id in missing}
        self._missing_since = {id: time for id, time in since.items() if all_heard <= time + GRACE_SECONDS}
        return sorted(missing - set(self._missing_since))
