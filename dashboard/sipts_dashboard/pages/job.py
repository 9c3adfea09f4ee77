"""One job: its progress while it runs, and what it found."""

import time
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from sipts.detector.members import Member
from sipts.detector.model import Sipts
from sipts.settings import Settings
from sipts_dashboard.ui import charts, reports, routes, text
from sipts_dashboard.ui.layout import STAGES, columns, facts, header, notice, problems, progress_bar, section, tiles
from sipts_dashboard.ui.tables import Column, paged
from sipts_dashboard.uploads import as_uploaded
from sipts_store import Store
from sipts_store.jobs import Job
from sipts_store.sequence_history import Individual

REFRESH_SECONDS = 1
INDIVIDUALS_SHOWN = 12


def show(store: Store, job: Job) -> None:
    clean = store.datasets.get(job.clean_id)
    attacks = text.joined(text.link(name, routes.DATASETS.url(dataset=id)) for name, id in job.attacks.items())
    against = text.link(clean.name, routes.DATASETS.url(dataset=clean.id))
    lead = text.joined([attacks, "against", against, f"by the {job.settings.method} method"], " ")
    _actions(store, job, header(f"Job {job.id}", lead, text.status(job.status), routes.JOBS))
    if job.error:
        notice(job.error, "bad")
    if job.state == "done":
        with problems():
            _result(store, job)
    st.fragment(_search, run_every=REFRESH_SECONDS if job.active else None)(store, job)
    with st.expander("Settings"):
        facts({name: setting(name, job) for name in Settings.names_for(job.settings.method)})


def stage(job: Job) -> str | None:
    if not job.active:
        return None
    doing = f"{STAGES[job.stage]} {job.done} of {job.total}" if job.stage and job.state == "running" else "Waiting"
    return f"{doing} ({job.note})" if job.note else doing


def setting(name: str, job: Job) -> str | None:
    return text.setting(getattr(job.settings, name))


def _actions(store: Store, job: Job, place: DeltaGenerator) -> None:
    with problems():
        if job.active and place.button("Cancel", icon=":material/stop:"):
            store.jobs.cancel(job.id)
            st.rerun()
        if job.state in ("cancelled", "failed") and place.button("Resume", type="primary", icon=":material/resume:"):
            store.jobs.requeue(job.id)
            st.rerun()
        if job.state == "done" and place.button("Assemble", icon=":material/grid_view:"):
            routes.ASSEMBLE.go(jobs=job.id)
        if place.button("Clone", icon=":material/content_copy:"):
            routes.SEARCH.go(clone=job.id)
        if not job.active and place.popover("Delete").button("Delete this job and all it found", type="primary"):
            store.jobs.delete(job.id)
            routes.JOBS.go()


def _result(store: Store, job: Job) -> None:
    result = store.work.result(job.id)
    reports.warnings(result.model)
    if suspects := result.suspects:
        cure = "" if suspects.dropped else " A clone with “Drop suspects” leaves them out."
        notice(f"{as_uploaded(str(suspects))}.{cure}", "warn")
    reports.headline(result.model, result.report, "test")
    figures, pool, publish = st.tabs(["Figures", "Pool", "Publish"], key="result", bind="query-params")
    with figures:
        reports.by_attack(result.report, "test")
    with pool:
        reports.pool(result.model, partial(_member_url, job, result.model))
    with publish:
        reports.publish_form(store, result.model, lambda: result.model)


def _member_url(job: Job, model: Sipts, member: Member) -> str:
    covered = [attack for attack in model.covered_by(member.name) if attack in job.attacks]
    return routes.SEQUENCES.url(sequence=member.name, job=job.id, on=covered[:1])


def _search(store: Store, before: Job) -> None:
    with problems():
        job = store.jobs.get(before.id)
        if job.status != before.status:
            st.rerun()
        curve = store.work.curve(job.id)
        if job.state != "done":
            _progress(store, job, curve[-1].generation + 1 if curve else 0)
        if curve:
            section("Fitness by generation", f"{job.evaluations:,} sequences tried. {charts.FITNESS_KEY}")
            charts.fitness([(point.attack, point.generation, point.best, point.mean) for point in curve])
            _individuals(store, job, {point.attack: point.generation + 1 for point in curve})


def _progress(store: Store, job: Job, generations: int) -> None:
    searching = job.state == "running" and job.stage == "search"
    pace = store.history.pace(job.id) if searching else None
    left = text.duration(pace * (job.settings.generations - generations)) if pace else "–"
    elapsed = text.duration(max((job.finished or time.time()) - job.started, 0)) if job.started else "–"
    tiles(
        ("Generations", generations, f"of at most {job.settings.generations:,}"),
        ("Sequences tried", text.count(job.evaluations), "on every attack"),
        ("Time", elapsed, "since it first started"),
        ("Search time left", left, "at most; it ends when gains stop"),
    )
    if job.active:
        progress_bar(job.done / max(job.total, 1), stage(job))


def _individuals(store: Store, job: Job, generations: dict[str, int]) -> None:
    section(
        "Individuals", "One generation's measures on the training images, fittest first. Only finalists have an F1."
    )
    with st.container(horizontal=True):
        attack = st.selectbox(
            "Attack", list(dict.fromkeys([*job.attacks, *generations])), width=260, **routes.in_url("attack")
        )
        asked = st.number_input(
            "Generation",
            1,
            job.settings.generations,
            None,
            placeholder="Latest",
            width=180,
            **routes.in_url("generation"),
        )
    generation = min(asked or generations[attack], generations[attack])
    individuals = store.history.population(job.id, generation - 1, attack)
    names = list(individuals[0].measures)
    for name, place in zip(names, columns(len(names), 3 if len(names) % 3 == 0 else 4), strict=True):
        with place:
            charts.measure(individuals, name)
    url = partial(routes.SEQUENCES.url, job=job.id, on=attack)
    shown: list[Column[Individual]] = [
        Column("Sequence", lambda one: one.sequence, text.steps, lambda one: url(sequence=one.sequence)),
        Column("Fitness", lambda one: one.fitness, text.figure),
        *(Column(name, partial(_measure, name), text.figure) for name in names),
        Column("Validation F1", lambda one: one.validation_f1, text.figure),
    ]
    paged("individuals", shown, lambda limit, offset: individuals[offset : offset + limit], size=INDIVIDUALS_SHOWN)


def _measure(name: str, individual: Individual) -> float:
    return individual.measures[name]
