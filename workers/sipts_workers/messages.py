"""What a job and a worker say to each other. A task goes through Celery; its reply goes on a Redis list."""

import io
import json
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sipts.engine.tasks import Result

KEEP_SECONDS = 600
"""How long Redis keeps what no one collects."""


@dataclass(frozen=True)
class Reply:
    id: str
    worker: str
    outcome: Literal["done", "failed", "refused", "postponed", "undelivered"]
    """A failure is the task's fault, a refusal the worker's, a postponement the database's, and the last Redis's."""
    reason: str = ""
    result: Result | None = None

    def to_bytes(self) -> bytes:
        out = io.BytesIO()
        out.write(json.dumps([self.id, self.worker, self.outcome, self.reason]).encode() + b"\n")
        if self.result is not None:
            np.save(out, self.result, allow_pickle=False)
        return out.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Reply":
        stream = io.BytesIO(data)
        id, worker, outcome, reason = json.loads(stream.readline())
        return cls(id, worker, outcome, reason, np.load(stream, allow_pickle=False) if outcome == "done" else None)


def inbox_key(run: str) -> str:
    return f"sipts:replies:{run}"


def begun_key(id: str) -> str:
    """Names the worker that is computing a task. It outlives a worker that the task kills."""
    return f"sipts:begun:{id}"
