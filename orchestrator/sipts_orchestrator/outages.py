"""Waiting for the database to come back."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from sipts_store import Outage

PAUSE = 0.5
T = TypeVar("T")

log = logging.getLogger(__name__)


def patiently(action: Callable[[], T], check: Callable[[], None] = lambda: None) -> T:
    """Repeat `action` until no outage stops it. `check` is called between attempts, and raises to give up."""
    warned = False
    while True:
        try:
            return action()
        except Outage as outage:
            if not warned:
                outage.announce_wait(log)
            warned = True
        check()
        time.sleep(PAUSE)
