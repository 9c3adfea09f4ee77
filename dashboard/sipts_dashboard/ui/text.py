"""Values as text or as small pieces of HTML.

A user's text never goes into Markdown, which most of Streamlit's labels are. `Markup` escapes it instead.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import streamlit as st
from markupsafe import Markup, escape

from sipts.metrics import Interval
from sipts.pipeline import Pipeline
from sipts.pipeline_text import as_options

Tone = Literal["good", "warn", "bad", "info", "plain"]

STATUS_TONES: dict[str, Tone] = {"running": "info", "done": "good", "failed": "bad", "interrupted": "warn"}


def link(label: object, url: str) -> Markup:
    return Markup('<a href="{}">{}</a>').format(url, label)


def badge(label: object, tone: Tone = "plain") -> Markup:
    return Markup('<span class="badge {}">{}</span>').format(tone, label)


def status(name: str) -> Markup:
    return badge(name, STATUS_TONES.get(name, "plain"))


def joined(parts: Iterable[object], by: str = ", ") -> Markup:
    return Markup(by).join(map(escape, parts))


def steps(sequence: str) -> Markup:
    chips = (Markup('<span class="step">{}</span>').format(step) for step in sequence.split(" > "))
    return joined(chips, ' <span class="muted">&rsaquo;</span> ')


def heat(value: float, label: str) -> Markup:
    """A heat map's cell, for a value from 0 to 1. The scale is steepest near 1, where good detectors differ."""
    return Markup('<span class="heat" style="--heat: {:.0%}">{}</span>').format(0.55 * value**3, label)


def percent(share: float | None) -> str:
    """A second decimal where one would pass a rate off as none or all."""
    if share is None:
        return "–"
    return f"{share:.{2 if 0.00005 <= min(share, 1 - share) < 0.001 else 1}%}"


def figure(value: float) -> str:
    return f"{value:.3f}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(value: object) -> str | None:
    if isinstance(value, Pipeline):
        return as_options(value)
    return None if value is None else ", ".join(value) if isinstance(value, tuple) else str(value)


def interval(bounds: Interval) -> str:
    return f"{percent(bounds[0]).removesuffix('%')}–{percent(bounds[1])}"


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds)).astimezone()


def when(time: datetime) -> Markup:
    """In the browser's time zone, as the charts are."""
    time = time.astimezone(_zone(st.context.timezone, st.context.timezone_offset))
    return Markup('<time title="{}">{:%Y-%m-%d %H:%M}</time>').format(str(time), time)


def _zone(name: str | None, minutes_behind: int | None) -> tzinfo | None:
    try:
        return ZoneInfo(name or "")
    except (KeyError, ValueError, OSError):  # Browsers use some old names that not every system knows.
        return None if minutes_behind is None else timezone(timedelta(minutes=-minutes_behind))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
