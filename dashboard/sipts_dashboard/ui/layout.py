"""Headings, notices, tiles and empty states."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from sipts.errors import SiptsError
from sipts_dashboard.ui import text
from sipts_dashboard.ui.routes import Route
from sipts_orchestrator.attempt import Watcher

STAGES = {"search": "Searching", "fit": "Fitting", "test": "Testing"}
REFRESH_SECONDS = 0.3


def html(template: str, *values: object) -> None:
    """Every value is escaped, unless it is Markup."""
    filled = str(Markup(template).format(*values))
    st.html(filled.encode(errors="replace").decode())  # A file's name may hold bytes that are not text.


def header(title: object, lead: object = "", badges: object = "", within: Route | None = None) -> DeltaGenerator:
    """A page's title. Returns the place beside it, for its actions."""
    back = Markup("<nav>{}</nav>").format(text.link(f"← {within.title}", within.url())) if within else ""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        html('<div class="heading">{}<h1>{} {}</h1><p class="lead">{}</p></div>', back, title, badges, lead)
        return st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center", width="content")


def section(title: object, lead: object = "", part: str | None = None) -> None:
    """`part` names the images that the figures below were measured on."""
    label = text.badge(part, "good" if part == "test" else "info") if part else ""
    html('<div class="heading"><h2>{} {}</h2><p class="caption">{}</p></div>', title, label, lead)


def columns(count: int, across: int = 3) -> list[DeltaGenerator]:
    """Places in a grid, row by row."""
    return [column for _ in range(0, count, across) for column in st.columns(across)][:count]


def caption(words: object) -> None:
    html('<p class="caption">{}</p>', words)


def notice(words: object, tone: text.Tone = "info") -> None:
    html('<p class="notice {}" role="{}">{}</p>', tone, "alert" if tone == "bad" else "status", words)


def progress_bar(share: float, words: object) -> None:
    """The bar's own label is Markdown, and these words may quote a worker's error."""
    with st.container(gap="xsmall"):
        html("<p>{}</p>", words)
        st.progress(min(share, 1.0))


def tiles(*figures: tuple[str, object, object]) -> None:
    """Headline figures, each with a label above it and a remark below."""
    tile = Markup('<div class="tile"><span>{}</span><b>{}</b><small>{}</small></div>')
    html('<div class="tiles">{}</div>', text.joined((tile.format(*figure) for figure in figures), ""))


def facts(values: Mapping[str, object] | Iterable[tuple[str, object]]) -> None:
    """Empty values are left out."""
    pairs = values.items() if isinstance(values, Mapping) else values
    lines = (Markup("<dt>{}</dt><dd>{}</dd>").format(*pair) for pair in pairs if pair[1] not in (None, ""))
    html('<dl class="facts">{}</dl>', text.joined(lines, ""))


def empty(title: str, advice: object, next_step: Route | None = None) -> DeltaGenerator:
    """What a page shows when it has nothing to list. Returns the place for more buttons."""
    box = st.container(key="empty", horizontal_alignment="center")
    with box:
        html('<h3>{}</h3><p class="lead">{}</p>', title, advice)
        if next_step and st.button(next_step.title, type="primary", key="next step"):
            next_step.go()
    return box


@contextmanager
def problems() -> Iterator[None]:
    """Show what the user can fix as one line, and go on with the rest of the page."""
    try:
        yield
    except SiptsError as error:
        notice(error, "bad")


@contextmanager
def working() -> Iterator[Watcher]:
    """A progress bar for work that the page waits for. Drawing it is also what lets a user who leaves stop the work."""
    place, label, share, drawn = st.empty(), "Working", 0.0, 0.0

    def draw(note: str | None = None) -> None:
        nonlocal drawn
        if time.monotonic() > drawn + REFRESH_SECONDS:
            drawn = time.monotonic()
            with place.container():
                progress_bar(share, f"{label} ({note})" if note else label)

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal label, share
        label, share = STAGES[stage], done / max(total, 1)
        draw()

    try:
        yield Watcher(progress, draw)
    finally:
        place.empty()
