"""Charts, as Vega-Lite. Users' names are only ever values, never fields or expressions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from sipts.engine.inspection import Inspection
from sipts_dashboard import theme
from sipts_store.events import Bucket
from sipts_store.sequence_history import Individual

Records = Sequence[Mapping[str, object]]

HEIGHT = 280
FITNESS_KEY = "Solid lines are the best in a generation, and dashed ones its mean."
LEGEND = {"orient": "top", "title": None}
LOGARITHMIC = {
    "title": "Fitness (log scale)",
    "scale": {"type": "log", "nice": False, "padding": 8},
    "axis": {"values": [digit * 10**power for power in range(-3, 5) for digit in (1, 2, 5)], "format": "~g"},
}


def fitness(points: Sequence[tuple[str, int, float, float]]) -> None:
    """Each point is a series' name, a generation, and the best and the mean fitness in it."""
    records = [
        {"Series": series, "Generation": generation + 1, "Kind": kind, "Fitness": value}
        for series, generation, best, mean in points
        for kind, value in (("best", best), ("mean", mean))
    ]
    values = [value for *_, best, mean in points for value in (best, mean)]
    wide = max(values, default=0) > 5 * min(values, default=0) > 0  # An easy attack would flatten a hard one's line.
    encoding = {
        "x": _number("Generation", axis={"tickMinStep": 1, "format": "d"}, scale={"zero": False, "nice": False}),
        "y": _number("Fitness", **LOGARITHMIC) if wide else _number("Fitness", scale={"zero": False}),
        "color": _name("Series", legend=LEGEND),
        "strokeDash": _name("Kind", legend=None),
    }
    _draw(records, {"mark": {"type": "line", "point": {"size": 22}, "tooltip": True}, "encoding": encoding})


def measure(individuals: Sequence[Individual], name: str) -> None:
    """One of the measures in the paper's Figure 12: a bar for each individual of a generation."""
    records = [
        {"Individual": rank, "Sequence": individual.sequence, "Value": individual.measures[name]}
        for rank, individual in enumerate(individuals, 1)
    ]
    encoding = {
        "x": {"field": "Individual", "type": "ordinal", "title": name, "axis": {"labels": False}},
        "y": _number("Value", title=None),
        "tooltip": [_name("Sequence"), _number("Value", format=".4~g")],
    }
    _draw(records, {"mark": "bar", "encoding": encoding}, height=160)


def scores(inspection: Inspection) -> None:
    edges, shares = inspection.histograms()
    records = [
        {"Images": name, "Score": low, "To": high, "Share": share}
        for name, heights in zip(("clean", "attacked"), shares, strict=True)
        for low, high, share in zip(edges, edges[1:], heights, strict=False)
        if share
    ]
    colours = {"domain": ["clean", "attacked"], "range": [theme.CLEAN, theme.ATTACKED]}
    bars = {
        "x": _number("Score", title="Score (log odds)", axis={"tickCount": 6}),
        "x2": {"field": "To"},
        "y": _number("Share", title="Share of images", axis={"format": "%"}, stack=None),
        "y2": {"datum": 0},
        "color": _name("Images", legend=LEGEND, scale=colours),
    }
    at = {"x": {"datum": inspection.threshold}}
    label = {"type": "text", "text": "threshold", "color": theme.NEUTRAL, "align": "left", "dx": 5, "y": 6}
    layers = [
        {"mark": {"type": "rect", "opacity": 0.75}, "encoding": bars},
        {"mark": {"type": "rule", "strokeDash": [4, 3], "color": theme.NEUTRAL, "size": 1.5}, "encoding": at},
        {"mark": label, "encoding": at},
    ]
    _draw(records, {"layer": [layers[0], *(layer | {"data": {"values": [{}]}} for layer in layers[1:])]})


def roc(inspection: Inspection) -> None:
    """The horizontal scale is a square root, because only low false-positive rates are of use."""
    records = [{"Order": n, "False positives": x, "Recall": y} for n, (x, y) in enumerate(inspection.roc())]
    axes = {
        "x": _number(
            "False positives",
            scale={"type": "sqrt", "domain": [0, 1]},
            axis={"format": ".0%", "values": [0, 0.1, 0.4, 1]},
        ),
        "y": _number("Recall", scale={"domain": [0, 1]}, axis={"format": "%"}),
    }
    chosen = {"values": [{"False positives": inspection.fpr, "Recall": inspection.recall}]}
    layers = [
        {"mark": {"type": "line", "color": theme.SERIES[0]}, "encoding": axes | {"order": _number("Order")}},
        {
            "mark": {"type": "circle", "size": 90, "opacity": 1, "color": theme.ATTACKED},
            "data": chosen,
            "encoding": axes,
        },
    ]
    _draw(records, {"layer": layers})


def flagged(buckets: Iterable[Bucket], since: float, until: float) -> None:
    records = [
        {"Time": bucket.start * 1000, "Until": bucket.end * 1000, "Attack": bucket.attack, "Inputs": bucket.count}
        for bucket in buckets
    ]
    encoding = {
        "x": {
            "field": "Time",
            "type": "temporal",
            "bin": "binned",
            "title": None,
            "axis": {"tickCount": 8},
            "scale": {"domain": [since * 1000, until * 1000]},
        },
        "x2": {"field": "Until"},
        "y": _number("Inputs", title="Flagged inputs", stack=True, axis={"tickMinStep": 1}),
        "color": _name("Attack", legend=LEGEND),
        "tooltip": [
            {"field": "Time", "type": "temporal", "format": "%Y-%m-%d %H:%M"},
            _name("Attack"),
            _number("Inputs"),
        ],
    }
    _draw(records, {"mark": {"type": "bar", "orient": "vertical"}, "encoding": encoding})


def _number(field: str, **options: Any) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", **options}


def _name(field: str, **options: Any) -> dict[str, Any]:
    return {"field": field, "type": "nominal", **options}


def _draw(records: Records, spec: dict[str, Any], height: int = HEIGHT) -> None:
    st.vega_lite_chart(list(records), spec, width="stretch", height=height)
