import time

import pytest

from sipts_store import NotFound
from sipts_store.events import Flagged, Retention

THIS_HOUR = time.time() // 3600 * 3600


def flagged(source, hours_ago=0, size=4):
    return Flagged(THIS_HOUR - 3600 * hours_ago, source, 1.0, "attack", "guard", 1, bytes(size))


def kept(store, with_image=False):
    """The sources, in the order of their arrival."""
    events = sorted(store.events.page(limit=10_000), key=lambda event: event.id)
    return [event.source for event in events if event.size or not with_image]


def test_events_keep_to_each_bound(store):
    store.events.add([flagged(source) for source in "abcde"], Retention(count=4))
    assert kept(store) == list("bcde")
    store.events.add([flagged("f")], Retention(bytes=9))
    assert (kept(store), kept(store, with_image=True)) == (list("bcdef"), list("ef"))
    with pytest.raises(NotFound, match="no longer kept"):
        store.events.image(min(event.id for event in store.events.page()))
    store.events.add([flagged("g", hours_ago=3)], Retention(seconds=7200))
    assert kept(store) == list("bcdef")
    store.events.add([Flagged(time.time(), *["\0\udcff", 1.0], *["\0\udcff"] * 2, 1, b"1234")], Retention(count=1))
    assert kept(store) == [r"\x00\udcff"]
    assert store.events.image(store.events.page()[0].id) == b"1234"


def test_large_images_push_out_only_each_other(store):
    keep, history = Retention(bytes=100_000), [f"old {n}" for n in range(100)]
    store.events.add([flagged(source, size=30) for source in history], keep)
    for n in range(19):
        store.events.add([flagged(f"large {n}", size=6000)], keep)
    assert len(kept(store)) == 119
    assert kept(store, with_image=True) == [*history, *(f"large {n}" for n in range(3, 19))]


def test_a_flood_costs_the_history_a_tenth_and_shows_both_its_ends(store):
    keep = Retention(count=200)
    store.events.add([flagged(f"old {n}", hours_ago=50 - n // 4) for n in range(200)], keep)
    for start in range(0, 1000, 250):
        store.events.add([flagged(f"flood {n}") for n in range(start, start + 250)], keep)
    assert kept(store) == [
        *(f"old {n}" for n in range(20, 200)),
        *(f"flood {n}" for n in [*range(10), *range(990, 1000)]),
    ]
