"""The pages' addresses. All that a view shows follows from its URL."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import urlencode

import streamlit as st

from sipts.errors import SiptsError


@dataclass(frozen=True)
class Route:
    path: str
    title: str

    def url(self, **query: Any) -> str:
        return f"./{self.path}?{urlencode(query, doseq=True)}".removesuffix("?")

    def page(self, show: Callable[[], None] = lambda: None, icon: str | None = None) -> Any:
        """Streamlit tells pages apart by their path alone."""
        return st.Page(show, title=self.title, icon=icon, url_path=self.path or "datasets", default=not self.path)

    def go(self, **query: Any) -> NoReturn:
        st.switch_page(self.page(), query_params=query)


DATASETS = Route("", "Datasets")
SEARCH = Route("search", "New search")
JOBS = Route("jobs", "Jobs")
SEQUENCES = Route("sequences", "Sequences")
ASSEMBLE = Route("assemble", "Assemble")
PUBLISHED = Route("published", "Published")
MONITOR = Route("monitor", "Monitor")
WORKERS = Route("workers", "Workers")


def in_url(name: str) -> dict[str, Any]:
    """Arguments that keep a widget's value in the URL. A change leads back to a table's first page."""
    return {"key": name, "bind": "query-params", "on_change": lambda: st.query_params.pop("page", None)}


def number(name: str) -> int | None:
    """A whole number from the URL."""
    text = st.query_params.get(name)
    return None if text is None else whole_number(text, name)


def whole_number(text: str, of: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise SiptsError(f"{text!r:.60} is not a {of} number.")
    return int(text)
