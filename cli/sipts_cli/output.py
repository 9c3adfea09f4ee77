"""Printing. Nothing here reads markup, and control characters are spelled out, so a user's text stays text."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

UNWRAPPED = 10_000


def plain(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    print(plain(text))


def tell(text: str) -> None:
    """A remark on stderr, which leaves stdout to the result."""
    print(plain(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, default=lambda record: record.model_dump(mode="json")))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else UNWRAPPED
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(plain(heading), overflow="fold") for heading in headings)
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*("–" if cell is None else plain(cell) for cell in row))
    out = console()
    if title:
        out.print()
        out.print(plain(title), style="bold")
    out.print(grid)


def facts(values: Mapping[str, object]) -> None:
    """Labelled values, a line each. Empty ones are left out."""
    shown = {label: value for label, value in values.items() if value not in (None, "")}
    width = max(map(len, shown))
    for label, value in shown.items():
        say(f"{label:{width}}  {value}")


def when(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"
