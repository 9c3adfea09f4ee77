"""The list of jobs, and their comparison."""

from collections.abc import Sequence
from functools import partial
from typing import get_args

import streamlit as st

from sipts.detector.records import Report
from sipts.settings import Settings
from sipts_dashboard.installation import current
from sipts_dashboard.pages import job as job_page
from sipts_dashboard.ui import charts, pickers, routes, text
from sipts_dashboard.ui.layout import empty, header, problems, section
from sipts_dashboard.ui.tables import Column, paged, table
from sipts_store import Store
from sipts_store.jobs import ACTIVE, Job, State

REFRESH_SECONDS = 2

NUMBER: Column[Job] = Column("Job", lambda job: job.id, "Job {}".format, lambda job: routes.JOBS.url(job=job.id))
ATTACKS: Column[Job] = Column("Attacks", lambda job: ", ".join(job.attacks))
METHOD: Column[Job] = Column("Method", lambda job: job.settings.method)
SUBMITTED: Column[Job] = Column("Submitted", lambda job: text.moment(job.created), text.when)
COLUMNS: list[Column[Job]] = [
    NUMBER,
    Column("Status", lambda job: job.status, text.status),
    Column("Progress", lambda job: "No better than chance" if job.better_than_chance is False else job_page.stage(job)),
    ATTACKS,
    METHOD,
    Column("Seed", lambda job: job.settings.seed),
    Column("Sequences", lambda job: job.evaluations, text.count),
    Column("Mean test F1", lambda job: job.mean_f1, text.figure),
    SUBMITTED,
]


def page() -> None:
    store = current().store
    if (number := routes.number("job")) is not None:
        job_page.show(store, store.jobs.get(number))
        return
    actions = header("Jobs", "Each is one search. They go on when you close this tab.")
    if not (counts := store.jobs.counts()):
        empty("No jobs yet", "Start a search, and watch it here generation by generation.", routes.SEARCH)
        return
    if actions.button("New search", type="primary", icon=":material/add:"):
        routes.SEARCH.go()
    left, right = st.columns([3, 2])
    state = left.segmented_control("Status", get_args(State), label_visibility="collapsed", **routes.in_url("state"))
    with right:
        compared = pickers.jobs(store, "Compare jobs", "compare", hidden=True)
    if compared:
        _compare(store, compared)
    else:
        st.fragment(_list, run_every=REFRESH_SECONDS if counts.keys() & ACTIVE else None)(store, state)


def _list(store: Store, state: State | None) -> None:
    with problems():
        paged("jobs", COLUMNS, partial(store.jobs.page, state=state))


def _compare(store: Store, jobs: Sequence[Job]) -> None:
    section("What differs")
    names = {id: name for name, id in pickers.datasets(store).items()}
    columns: list[Column[Job]] = [
        Column("Clean images", lambda job: names[job.clean_id]),
        Column("Attacked images", lambda job: ", ".join(names[id] for id in job.attacks.values())),
        *(Column(name, partial(job_page.setting, name)) for name in Settings.model_fields),
    ]
    differing = [column for column in columns if len(set(map(column.value, jobs))) > 1]
    table("settings", [*COLUMNS[:2], ATTACKS, *differing], jobs)

    attacks = list(dict.fromkeys(attack for job in jobs for attack in job.attacks))
    section("Fitness by generation", charts.FITNESS_KEY)
    attack = st.selectbox("Attack", attacks, width=260, **routes.in_url("attack"))
    curves = ((job, point) for job in jobs for point in store.work.curve(job.id) if point.attack == attack)
    charts.fitness([(f"Job {job.id}", point.generation, point.best, point.mean) for job, point in curves])

    models = {job.id: store.work.result(job.id).model for job in jobs if job.state == "done"}
    for part, lead in (("validation", "Choose among jobs by these."), ("test", "These only report.")):
        if reports := {id: report for id, model in models.items() if (report := getattr(model, part))}:
            section("Each job's SIPTS", lead, part)
            table(f"{part} figures", _figures(reports, attacks), [job for job in jobs if job.id in reports])


def _figures(reports: dict[int, Report], attacks: Sequence[str]) -> list[Column[Job]]:
    def f1(attack: str, job: Job) -> float | None:
        return reports[job.id].attacks[attack].f1 if attack in job.attacks else None

    return [
        NUMBER,
        Column("Mean recall", lambda job: reports[job.id].mean_recall, text.percent),
        Column("False positives", lambda job: reports[job.id].fpr, text.percent),
        *(Column(f"F1 on {attack}", partial(f1, attack), text.figure) for attack in attacks),
    ]
