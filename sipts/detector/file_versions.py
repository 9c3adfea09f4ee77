"""A reader for each version of the SIPTS file. Each gives the fields of today's `Sipts`."""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def _version_1(body: Fields) -> Fields:
    """Its method implied the features, and the constants that scoring used were in the code."""
    features = {"residual": "texture", "paper": "histogram"}[body["method"]]
    fields = dict(body)
    fields["accepted"] = {name: fields.pop(name) for name in ("channels", "short_side", "long_side")}
    fields["accepted"]["size_slack"] = 1.5
    fields["members"] = [
        member
        | {"name": member["sequence"], "features": features, "features_version": 1, "rule": _rule_1(member["rule"])}
        for member in body["members"]
    ]
    covers = [member.pop("covers") for member in fields["members"]]
    fields["teams"] = [
        {"catches": [attack], "attack": number, "voters": [m for m, covered in enumerate(covers) if attack in covered]}
        for number, attack in enumerate(body["attacks"])
    ]
    budget, processing = dict(body["budget"]), ["jpeg", "fine_jpeg", "resize", "brightness"]
    fields["budget"] = {"processing": processing if budget.pop("tolerant") else [], **budget}
    del fields["uncovered"]  # It now follows from the recall.
    return fields | {"draw": "xxh3-sha256"}


def _rule_1(rule: Fields) -> Fields:
    if rule["kind"] == "linear":
        return rule | {"one": 2**26, "alarm": 6 * 2**26}
    return rule | {"decisions": [d | {"voters": 15} if d["kind"] == "knn" else d for d in rule["decisions"]]}


def _version_2(body: Fields) -> Fields:
    return body


READERS: dict[int, Callable[[Fields], Fields]] = {1: _version_1, 2: _version_2}
VERSION = max(READERS)
