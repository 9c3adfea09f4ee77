"""A verdict as one line: for people, as JSON, or as a row of CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from sipts_cli.output import plain

if TYPE_CHECKING:
    from sipts.detector.model import Verdict

CSV_HEADER = "source,adversarial,score,attack,error,copy"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def for_people(verdict: "Verdict", copy: str | None) -> str:
    if verdict.adversarial is None:
        return plain(f"{'ERROR':11} {'':>9}  {verdict.source}: {verdict.error}")
    if verdict.adversarial:
        line = f"ADVERSARIAL {verdict.score:9.2f}  {verdict.source}  ({' or '.join(verdict.family)})"
        return plain(f"{line}  -> {copy}" if copy else line)
    return plain(f"{'clean':11} {verdict.score:9.2f}  {verdict.source}")


def as_json(verdict: "Verdict", copy: str | None) -> str:
    return json.dumps(verdict.as_json() | {"copy": copy} if copy else verdict.as_json())


def as_csv(verdict: "Verdict", copy: str | None) -> str:
    source, *rest = _as_text([verdict.source, verdict.attack, verdict.error, copy])
    flag = "" if verdict.adversarial is None else json.dumps(verdict.adversarial)
    csv.writer(line := io.StringIO(), lineterminator="").writerow([source, flag, verdict.score, *rest])
    return line.getvalue()


def _as_text(cells: Iterable[str | None]) -> Iterable[str]:
    """A spreadsheet would run a cell that starts like a formula, and a terminal would obey a control character."""
    texts = (_CONTROL.sub(lambda found: plain(found[0]), cell or "") for cell in cells)
    return (f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text for text in texts)
