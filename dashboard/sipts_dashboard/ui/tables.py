"""Tables. One list of columns gives both what is shown and the CSV."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import streamlit as st
from markupsafe import Markup, escape

from sipts_dashboard.ui import routes, text
from sipts_dashboard.ui.layout import caption, html

Row = TypeVar("Row")
Fetch = Callable[[int, int], Iterable[Row]]
"""A query's rows, given a limit and an offset."""

PAGE_ROWS = 20
EVERY_ROW = 2**31 - 1
FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')
"""Where the comma is the decimal mark, a spreadsheet starts cells at semicolons. Some take full-width signs too."""


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    value: Callable[[Row], Any]
    """What the CSV holds. None leaves the cell empty."""
    show: Callable[[Any], object] = str
    url: Callable[[Row], str] | None = None

    def cell(self, row: Row) -> object:
        if (value := self.value(row)) is None:
            return ""
        return text.link(self.show(value), self.url(row)) if self.url else self.show(value)


def table(name: str, columns: Sequence[Column[Row]], rows: Sequence[Row], note: object = "") -> None:
    _draw(name, columns, rows)
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right", key=f"under {name}"):
        caption(note)
        _export(name, columns, lambda: rows)


def paged(
    name: str,
    columns: Sequence[Column[Row]],
    fetch: Fetch[Row],
    draw: Callable[[Sequence[Row]], None] | None = None,
    size: int = PAGE_ROWS,
) -> None:
    """One page of a query, as a table unless `draw` is given. Rows are never counted, as that would read them all."""
    page = max(routes.number("page") or 1, 1)
    first = (page - 1) * size
    found = list(fetch(size + 1, first))
    rows = found[:size]
    if draw:
        draw(rows)
    else:
        _draw(name, columns, rows)
    with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="right"):
        caption(f"Showing {first + 1:,} to {first + len(rows):,}" if rows else "Nothing matches.")
        if page > 1 or len(found) > size:
            st.button("Previous", disabled=page == 1, on_click=_turn, args=[page - 1])
            st.button("Next", disabled=len(found) <= size, on_click=_turn, args=[page + 1])
        _export(name, columns, lambda: fetch(EVERY_ROW, 0))


def as_csv(columns: Sequence[Column[Row]], rows: Iterable[Row]) -> bytes:
    data = io.BytesIO()
    stream = io.TextIOWrapper(data, "utf-8-sig", errors="replace", newline="")  # Excel needs the byte order mark.
    writer = csv.writer(stream)
    writer.writerow(_inert(column.title) for column in columns)
    writer.writerows([_inert(column.value(row)) for column in columns] for row in rows)
    stream.flush()
    return data.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts as a formula does."""
    return FORMULA_START.sub("'", value) if isinstance(value, str) else value


def _draw(name: str, columns: Sequence[Column[Row]], rows: Sequence[Row]) -> None:
    """A column with nothing in it is left out."""
    columns = [c for c in columns if not rows or any(c.value(row) is not None for row in rows)]
    kinds = ["number" if not c.url and any(_is_number(c.value(row)) for row in rows) else "" for c in columns]

    def line(tag: str, cells: Iterable[object]) -> Markup:
        inner = (f'<{tag} class="{kind}">{escape(cell)}</{tag}>' for kind, cell in zip(kinds, cells, strict=True))
        return Markup(f"<tr>{''.join(inner)}</tr>")

    head = line("th", (column.title for column in columns))
    body = text.joined((line("td", (column.cell(row) for column in columns)) for row in rows), "")
    html('<div class="rows"><table aria-label="{}"><thead>{}</thead><tbody>{}</tbody></table></div>', name, head, body)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _export(name: str, columns: Sequence[Column[Row]], rows: Callable[[], Iterable[Row]]) -> None:
    st.download_button(
        "CSV",
        lambda: as_csv(columns, rows()),
        f"{name}.csv",
        "text/csv",
        key=f"export {name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def _turn(page: int) -> None:
    st.query_params["page"] = str(page)
