"""Buttons that change something. Streamlit runs the page for each click, and at once, so a double click acts twice."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import streamlit as st

Result = TypeVar("Result")

ECHO_SECONDS = 2.0


@dataclass
class _Last:
    lock: threading.Lock = field(default_factory=threading.Lock)
    what: object = None
    result: Any = None
    ended: float = 0


def once(what: object, action: Callable[[], Result]) -> Result:
    """Asked for the same again, while it is at work or just after, a tab gets the first result."""
    last: _Last = st.session_state.setdefault("last press", _Last())
    with last.lock:
        if what != last.what or time.monotonic() > last.ended + ECHO_SECONDS:
            last.result, last.what, last.ended = action(), what, time.monotonic()
        return last.result
