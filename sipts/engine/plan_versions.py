"""A reader for each version of a stored plan."""

import json
from typing import Any

from sipts.engine.plan import Plan


def read_plan(stored: str) -> Plan:
    fields = json.loads(stored)
    return Plan.model_validate(fields if "version" in fields else _version_1(fields))


def _version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """A dataset's place said what its images were, and its copies took fixed kinds of processing in turn."""
    labels, copies = [None, *fields["attacks"]], fields.pop("copies")
    groups = [
        {"attack": label, "dataset": dataset}
        for label, dataset in zip(labels, [fields.pop("clean"), *fields.pop("attacks").values()], strict=True)
    ]
    for label, dataset in zip(labels, copies, strict=False):
        groups.append(
            {"attack": label, "dataset": dataset, "processing": ["jpeg", "resize"] + ["brightness"] * (not label)}
        )
    return fields | {"groups": groups, "fingerprints": {}}
