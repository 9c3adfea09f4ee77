"""Showing a SIPTS: its figures, its pool and its faults, and the form that publishes it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from sipts.detector.members import Member
from sipts.detector.model import Sipts
from sipts.detector.records import Figures, Report
from sipts.errors import SiptsError
from sipts_dashboard.ui import routes, text
from sipts_dashboard.ui.layout import notice, problems, section, tiles
from sipts_dashboard.ui.presses import once
from sipts_dashboard.ui.tables import Column, table
from sipts_store import Store
from sipts_store.models import check_name

NO_BETTER = (
    "No better than chance: this cannot tell the attacked images from the clean ones, so it cannot be published."
)

FIGURES: list[Column[tuple[str, Figures]]] = [
    Column("Attack", lambda row: row[0]),
    Column("Images", lambda row: row[1].images, text.count),
    Column("F1", lambda row: row[1].f1, text.figure),
    Column("Recall", lambda row: row[1].recall, text.percent),
    Column("Recall, 95% interval", lambda row: text.interval(row[1].recall_interval)),
    Column("False positives", lambda row: row[1].fpr, text.percent),
    Column("AUC", lambda row: row[1].auc, text.figure),
]


def warnings(model: Sipts) -> None:
    if model.at_chance:
        notice(NO_BETTER, "bad")
        return
    if model.uncovered:
        notice(f"Uncovered attacks: {', '.join(model.uncovered)}. No member catches them well enough.", "warn")
    if model.budget.shortfall:
        notice(model.budget.shortfall, "warn")


def headline(model: Sipts, report: Report, part: str) -> None:
    budget = "no budget" if model.budget.fpr is None else f"budget {model.budget.fpr * 100:g}%"
    tiles(
        (
            f"{part.title()} recall",
            text.percent(report.mean_recall),
            f"mean of {text.plural(len(report.attacks), 'attack')}",
        ),
        (
            f"{part.title()} false positives",
            text.percent(report.fpr),
            f"95% interval {text.interval(report.fpr_interval)}; {budget}",
        ),
        (
            f"Worst set's {part} recall",
            text.percent(report.worst_set_recall),
            f"the lowest of {text.plural(len(model.sets), 'set')}",
        ),
        ("Pool", text.plural(len(model.members), "member"), f"{len(model.sets[0])} in each set"),
    )


def by_attack(report: Report, part: str) -> None:
    lead = "On images that the search never saw." if part == "test" else "Out of fold, on the training images."
    section("By attack", lead, part)
    at_chance = [name for name, figures in report.attacks.items() if not figures.better_than_chance]
    note = f"F1 is for balanced classes, against {report.clean_images:,} clean images."
    note += f" No better than chance on {', '.join(at_chance)}." if at_chance else ""
    table(f"{part} figures", FIGURES, list(report.attacks.items()), note)


def naming(report: Report, part: str) -> None:
    if len(report.confusion) > 1:
        section("What caught images are taken for", part=part)
        columns: list[Column[str]] = [Column("True attack", str)]
        columns += [
            Column(name, partial(_share, report, name), lambda x: text.heat(x, f"{x:.0%}")) for name in report.confusion
        ]
        table("naming", columns, list(report.confusion))


def pool(model: Sipts, url: Callable[[Member], str] | None = None) -> None:
    section("Pool", "Each image is judged by one set of these, drawn by a keyed hash of its pixels.")
    columns: list[Column[Member]] = [
        Column("Member", lambda member: member.name, text.steps, url),
        Column("Covers", lambda member: ", ".join(member.covers)),
        Column("In draws", lambda member: share_of_draws(model, member.name), text.percent),
    ]
    table("pool", columns, model.members)


def share_of_draws(model: Sipts, member: str) -> float:
    return sum(member in names for names in model.scorer.set_names) / len(model.sets)


def publish_form(store: Store, model: Sipts, finished: Callable[[], Sipts]) -> None:
    """`finished` gives the SIPTS with its test figures. It is not called before the user has decided."""
    with st.form("publish", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Publish as", placeholder="A name, new or existing", width=320, disabled=model.at_chance)
        asked = st.form_submit_button("Publish", type="primary", disabled=model.at_chance)
    if asked:
        with problems():
            if not (name := name.strip()):
                raise SiptsError("Give it a name first.")
            check_name(name)
            published = once(("publish", name), lambda: store.models.publish(name, finished()))
            routes.PUBLISHED.go(model=str(published))


def _share(report: Report, named: str, attack: str) -> float:
    return report.confusion[attack][named]
