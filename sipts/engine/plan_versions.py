"""A reader for each version of a stored plan."""

import json
from typing import Any

from sipts.engine.plan import Plan
from sipts.filters.registry import FILTERS
from sipts.methods import MethodName


def read_plan(stored: str, method: MethodName) -> Plan:
    fields = json.loads(stored)
    return Plan.model_validate(fields if "version" in fields else _version_1(fields, method))


def _version_1(fields: dict[str, Any], method: MethodName) -> dict[str, Any]:
    """A group's number said what its images were. Copies were stored, and took fixed kinds of processing in turn."""
    labels, sizes = [None, *fields["attacks"]], [d["sizes"] for d in (fields["clean"], *fields["attacks"].values())]
    groups: list[dict[str, Any]] = [{"attack": label} for label in labels]
    if fields.pop("copies"):
        groups.append({"attack": None, "stored_kinds": ["jpeg", "resize", "brightness"]})
        groups += ({"attack": label, "stored_kinds": ["jpeg", "resize"]} for label in labels[1:])
    least = sorted(min(size[f"min_{side}"] for size in sizes) for side in ("height", "width"))
    most = sorted(max(size[f"max_{side}"] for size in sizes) for side in ("height", "width"))
    sides = dict(zip(("short_side", "long_side"), zip(least, most, strict=True), strict=True))
    accepted = {"channels": fields.pop("channels"), **sides, "size_slack": 1.5}
    return fields | {
        "groups": groups,
        "accepted": accepted,
        "seen": "",
        "filters": [name for name in FILTERS.names() if name != "blank"],
        "features": {"residual": ["texture"], "paper": ["histogram"]}[method],
        "fingerprints": {},
        "enough": {"fitness": 20, "children": None},
        "test_copies": [],
    }
