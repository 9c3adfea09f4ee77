"""Showing a SIPTS: its figures, its pool and its faults, and the form that publishes it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from sipts.detector.members import Member
from sipts.detector.model import Sipts
from sipts.detector.records import Figures, Report
from sipts.errors import SiptsError
from sipts_dashboard.ui import routes, text
from sipts_dashboard.ui.button_presses import once
from sipts_dashboard.ui.layout import notice, problems, section, tiles
from sipts_dashboard.ui.tables import Column, table
from sipts_store import Store
from sipts_store.models import check_name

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
    if reason := model.why_useless:
        notice(f"This SIPTS {reason}, so it cannot be published.", "bad")
        return
    if model.uncovered:
        notice(f"Uncovered attacks: {', '.join(model.uncovered)}. Most of their images pass.", "warn")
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
    _deployment(report, part)


def _deployment(report: Report, part: str) -> None:
    def by_attack(recall: Callable[[str, str], float | None]) -> list[Column[str]]:
        return [Column(name, partial(recall, name), lambda x: text.heat(x, text.percent(x))) for name in report.attacks]

    if after := report.processing:
        section("After processing", "Recall on copies of the images, as an upload form would receive them.", part)
        harmless: list[Column[str]] = [
            Column("Processing", str),
            Column("False positives", lambda kind: after[kind].fpr, text.percent),
            Column("95% interval", lambda kind: text.interval(after[kind].fpr_interval)),
        ]
        recalls = by_attack(lambda attack, kind: after[kind].recall.get(attack))
        table(f"{part} processing", harmless + recalls, list(after), "Processing may also undo an attack.")
    if rates := list(next(iter(report.attacks.values())).recall_at):
        section("At other thresholds", "Recall on the images as they were given.", part)
        recalls = by_attack(lambda attack, rate: report.attacks[attack].recall_at[rate])
        table(f"{part} rates", [Column("False positives", str), *recalls], rates)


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
        Column("Covers", lambda member: ", ".join(model.covered_by(member.name))),
        Column("In draws", lambda member: share_of_draws(model, member.name), text.percent),
    ]
    table("pool", columns, model.members)


def share_of_draws(model: Sipts, member: str) -> float:
    return sum(member in names for names in model.scorer.set_names) / len(model.sets)


def publish_form(store: Store, model: Sipts, finished: Callable[[], Sipts]) -> None:
    """`finished` gives the SIPTS with its test figures. It is not called before the user has decided."""
    useless = bool(model.why_useless)
    with st.form("publish", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Publish as", placeholder="A name, new or existing", width=320, disabled=useless)
        asked = st.form_submit_button("Publish", type="primary", disabled=useless)
    if asked:
        with problems():
            if not (name := name.strip()):
                raise SiptsError("Give it a name first.")
            check_name(name)
            published = once(("publish", name), lambda: store.models.publish(name, finished()))
            routes.PUBLISHED.go(model=str(published))


def _share(report: Report, named: str, attack: str) -> float:
    return report.confusion[attack][named]
