"""The inputs that `sipts serve` has flagged."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial

import streamlit as st
from markupsafe import Markup

from sipts.errors import SiptsError
from sipts.images.decoding import decode_pixels
from sipts_dashboard.installation import current
from sipts_dashboard.ui import charts, routes, text
from sipts_dashboard.ui.layout import empty, header, notice, section, tiles
from sipts_dashboard.ui.pictures import gallery, picture
from sipts_dashboard.ui.tables import Column, paged
from sipts_store import Store
from sipts_store.events import Event, Retention

HOUR, DAY = 3600, 86400
PERIODS = {"Hour": (HOUR, 60), "Day": (DAY, HOUR // 2), "Week": (7 * DAY, 3 * HOUR), "Month": (30 * DAY, 12 * HOUR)}
"""Each period's length, and that of a bar in its chart."""

SHOWN = 24
NAMED_ATTACKS = 4

COLUMNS: list[Column[Event]] = [
    Column("Time", lambda event: text.moment(event.time)),
    Column("Source", lambda event: event.source),
    Column("Score", lambda event: event.score),
    Column("Attack", lambda event: event.attack),
    Column("SIPTS", lambda event: _model(event)),
]


def page() -> None:
    store = current().store
    actions = header("Monitor", f"What the service has flagged, up to {Retention.count:,} inputs.")
    if not store.events.page(limit=1):
        empty(
            "Nothing has been flagged", "Serve a published SIPTS with “sipts serve NAME”. What it flags shows up here."
        )
        return
    with actions:
        attacks = store.events.attacks()
        attack = st.selectbox(
            "Attack",
            attacks,
            None,
            placeholder="Any attack",
            width=160,
            label_visibility="collapsed",
            **routes.in_url("attack"),
        )
        period = st.segmented_control(
            "Period",
            list(PERIODS),
            default="Day",
            required=True,
            label_visibility="collapsed",
            **routes.in_url("period"),
        )
        st.button("Refresh", icon=":material/refresh:")
    (length, bar), now = PERIODS[period], time.time()
    if not (buckets := store.events.buckets(now - length, bar, attack)):
        notice(f"Nothing was flagged in the last {period.lower()}.")
        return
    totals: Counter[str | None] = Counter()
    for bucket in buckets:
        totals[bucket.attack] += bucket.count
    tiles(
        ("Flagged", text.count(totals.total()), f"kept from the last {period.lower()}"),
        *(
            (f"Taken for {name or 'no attack'}", text.count(n), f"{n / totals.total():.0%}")
            for name, n in totals.most_common(NAMED_ATTACKS)
        ),
    )
    charts.flagged(buckets, now - length - bar, now + bar)
    section("Images", "Newest first.")
    paged("flagged", COLUMNS, partial(store.events.page, now - length, attack), partial(_images, store), SHOWN)


def _images(store: Store, events: Sequence[Event]) -> None:
    gallery(
        (
            _picture(store, event),
            [f"{event.attack} · {event.score:.1f}", text.when(text.moment(event.time)), _model(event), event.source],
        )
        for event in events
    )


@lru_cache(4 * SHOWN)
def _picture(store: Store, event: Event) -> Markup:
    """Made from the pixels: the bytes came from a stranger, and never reach the browser."""
    try:
        return picture(decode_pixels(store.events.image(event.id)), event.source)
    except SiptsError as error:
        return Markup('<p class="caption">{}</p>').format(error)


def _model(event: Event) -> str:
    return event.model if event.version is None else f"{event.model}:{event.version}"
