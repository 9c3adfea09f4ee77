"""Editing a pool by its validation figures, and publishing it. The test part is read only on publishing."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

import streamlit as st

from sipts.assembly.selection import PoolChoices
from sipts.detector.members import Member
from sipts.detector.model import Sipts
from sipts_assembly.stored_jobs import Assembler
from sipts_dashboard.installation import current
from sipts_dashboard.pages.jobs import ATTACKS, METHOD, SUBMITTED
from sipts_dashboard.ui import pickers, reports, routes, text
from sipts_dashboard.ui.layout import empty, header, problems, section, working
from sipts_dashboard.ui.tables import Column, paged, table
from sipts_store import Store
from sipts_store.jobs import Job

FIGURES = {"Recall": "recall", "F1": "f1", "AUC": "auc"}


def page() -> None:
    store = current().store
    header("Assemble", "Pool the best sequences of one or more jobs into a SIPTS, with no new search.")
    if not store.jobs.page(1, state="done"):
        empty("Nothing to assemble yet", "When a search has finished, its finalists can be pooled here.", routes.SEARCH)
        return
    left, right = st.columns(2)
    with left:
        jobs = pickers.jobs(store, "Jobs", "jobs", "done")
    extra = right.multiselect(
        "More candidates",
        [],
        placeholder="Type a sequence, such as median > blur",
        accept_new_options=True,
        **routes.in_url("extra"),
    )
    if not jobs:
        _offer(store)
        return
    with working() as watcher:
        _edit(store, current().assemblers.get([job.id for job in jobs], extra, watcher), jobs)


def _offer(store: Store) -> None:
    section("Finished jobs", "Start from one. Others on the same clean images can join it.")
    start: Column[Job] = Column(
        "Job", lambda job: job.id, "Job {}".format, lambda job: routes.ASSEMBLE.url(jobs=job.id)
    )
    paged("finished jobs", [start, ATTACKS, METHOD, SUBMITTED], partial(store.jobs.page, state="done"))


def _edit(store: Store, assembler: Assembler, jobs: Sequence[Job]) -> None:
    candidates = [member.name for member in assembler.fitted.members]
    section("Proposed pool", "Edit it, and the figures follow.", "validation")
    keep, drop, size = st.columns([2, 2, 1])
    choices = PoolChoices(
        keep.multiselect("Always include", candidates, placeholder="None", select_all=False, **routes.in_url("pin")),
        drop.multiselect("Leave out", candidates, placeholder="None", select_all=False, **routes.in_url("exclude")),
        size.number_input("Members in a set", 1, None, None, placeholder="Automatic", **routes.in_url("size")),
    )
    model = None
    with st.container(), problems():
        model = assembler.propose(choices)
        assert model.validation
        reports.warnings(model)
        reports.headline(model, model.validation, "validation")
        reports.publish_form(store, model, partial(assembler.stages.tested, model))
    _matrix(assembler, model, jobs)
    if model and model.validation:
        reports.by_attack(model.validation, "validation")


def _matrix(assembler: Assembler, model: Sipts | None, jobs: Sequence[Job]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Sequences × attacks", "Each candidate alone, with the pool's members first.", "validation")
        chosen = st.segmented_control(
            "Figure",
            list(FIGURES),
            default="Recall",
            required=True,
            label_visibility="collapsed",
            **routes.in_url("figure"),
        )
    attacks = assembler.fitted.attacks
    pooled = {member.name: model.covered_by(member.name) for member in model.members} if model else {}

    def value(attack: str, member: Member) -> float:
        return getattr(member.validation[attack], FIGURES[chosen])

    def draws(member: Member) -> float | None:
        return reports.share_of_draws(model, member.name) if model and member.name in pooled else None

    columns: list[Column[Member]] = [
        Column(
            "Sequence",
            lambda member: member.name,
            text.steps,
            lambda member: routes.SEQUENCES.url(sequence=member.name, job=jobs[0].id, measure=1),
        ),
        Column(
            "In the pool for",
            lambda member: ", ".join(pooled.get(member.name, ())) or None,
            partial(text.badge, tone="info"),
        ),
        Column("In draws", draws, "{:.0%}".format),
        *(Column(attack, partial(value, attack), lambda x: text.heat(x, text.figure(x))) for attack in attacks),
    ]
    ranked = sorted(
        assembler.fitted.members, key=lambda m: (m.name not in pooled, -fmean(value(a, m) for a in attacks))
    )
    settings = assembler.stages.settings
    note = f"F1 is at the best threshold, and recall at {settings.fpr * 100:g}% false positives"
    note += " on unprocessed images. Letting processed images pass costs some of it." if settings.tolerant else "."
    table("matrix", columns, ranked, note)
