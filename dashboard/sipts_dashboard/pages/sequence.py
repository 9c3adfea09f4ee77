"""One sequence on one attack: what it does to the images, and how well it tells them apart."""

import threading
from collections.abc import Sequence
from functools import partial

import streamlit as st
from cachetools import LRUCache, cached

from sipts import metrics
from sipts.assembly.fitting import FittedCandidates
from sipts.candidates import Candidate, parse_candidate
from sipts.engine.inspection import Inspection, as_judged, differences, example, filter_steps, inspect
from sipts.engine.plan import Plan
from sipts.engine.stages import JobStages
from sipts.images.dataset import Dataset
from sipts.sequences import parse
from sipts_dashboard.installation import current
from sipts_dashboard.ui import charts, routes, text
from sipts_dashboard.ui.layout import caption, empty, header, notice, section, tiles, working
from sipts_dashboard.ui.pictures import gallery, picture, strip
from sipts_dashboard.ui.tables import Column, table
from sipts_dashboard.uploads import file_name
from sipts_store import Store
from sipts_store.jobs import Job
from sipts_store.sequence_history import Query

MISTAKES_SHOWN = 8


def show(store: Store, typed: str) -> None:
    job = store.jobs.get(routes.number("job") or store.work.finder(parse_candidate(typed).name))
    candidate = parse_candidate(typed, job.settings.method)
    sequence = candidate.name
    lead = text.joined(
        ["One sequence alone, on the training images of", text.link(f"job {job.id}", routes.JOBS.url(job=job.id))], " "
    )
    with header(sequence.replace(" > ", " → "), lead, within=routes.SEQUENCES):
        attack = st.selectbox(
            "Attack", list(job.attacks), label_visibility="collapsed", width=150, **routes.in_url("on")
        )
        if st.button("Assemble with it", icon=":material/grid_view:", disabled=job.state != "done"):
            routes.ASSEMBLE.go(jobs=job.id, extra=sequence, pin=sequence)
    figures, plan = st.container(), store.jobs.plan(job.id)
    _pictures(store, job, plan, candidate, attack)
    finalist = any(store.history.evaluations(Query("newest finalists", job=job.id, sequence=sequence), 1))
    if not (finalist or "measure" in st.query_params):
        with empty("Not measured", "Only a job's finalists are fitted. Fit this one to see its scores and mistakes."):
            st.button("Measure it", type="primary", on_click=partial(st.query_params.update, measure="1"))
        return
    with figures:
        inspection = inspect(_fitted(store, job, plan, sequence), job.settings, sequence, attack)
        _headline(inspection)
    _charts(inspection)
    if not (inspection.false_alarms or inspection.misses):
        notice("It gets none of the training images wrong, out of fold.", "good")
        return
    section("What it gets wrong", "The worst first, with their scores.", "validation")
    left, right = st.columns(2, gap="large")
    with left:
        _mistakes(store, plan, plan.clean, inspection.false_alarms, "clean image", "flagged")
    with right:
        _mistakes(store, plan, plan.attacks[attack], inspection.misses, "attacked image", "missed")


@cached(LRUCache(16), lambda store, job, plan, sequence: (store, job.id, sequence), threading.Lock())
def _fitted(store: Store, job: Job, plan: Plan, sequence: str) -> FittedCandidates:
    with working() as watcher:
        run = current().runners(watcher.note)
        watcher.progress("fit", 0, 1)
        return JobStages(plan, job.settings, store.blobs, run, watcher.progress).fit([sequence])


def _headline(inspection: Inspection) -> None:
    if not inspection.better_than_chance:
        notice("On this attack, this sequence is no better than chance.", "warn")
    recall, fpr = inspection.recall, inspection.fpr
    tiles(
        ("Validation F1", text.figure(inspection.best_f1), "at its best threshold"),
        ("Validation AUC", text.figure(inspection.auc), "0.5 is chance"),
        ("Validation recall", text.percent(recall), _interval(recall, len(inspection.attacked))),
        ("Validation false positives", text.percent(fpr), _interval(fpr, len(inspection.clean))),
    )


def _interval(rate: float, images: int) -> str:
    return f"95% interval {text.interval(metrics.wilson(rate, images))}"


def _pictures(store: Store, job: Job, plan: Plan, candidate: Candidate, attack: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        heading = st.container()
        number = routes.number("image") or 0
        another = partial(st.query_params.update, image=str(number + 1))
        st.button("Another image", icon=":material/skip_next:", type="tertiary", on_click=another)
    pair = example(store.blobs, plan, attack, number)
    staged = [filter_steps(candidate.features, candidate.sequence, image) for image in (pair.clean, pair.attacked)]
    changes, gain = differences(staged)
    with heading:
        which = "An image and its attacked self." if pair.related else "A clean image and an attacked one."
        section("Through the filters", f"{which} The detector reads what the filters take away.")
    strip(
        ["Input", *(text.steps(str(step)) for step in parse(candidate.sequence)), f"Difference ×{gain}"],
        [(name, [*images, change]) for name, images, change in zip(("clean", attack), staged, changes, strict=True)],
    )


def _charts(inspection: Inspection) -> None:
    left, middle, right = st.columns([4, 3, 3], gap="medium")
    with left:
        section("Scores", "Out of fold. The threshold follows the job's settings.", "validation")
        charts.scores(inspection)
    with middle:
        section("ROC", "The dot is the threshold.", "validation")
        charts.roc(inspection)
    alarms, misses = len(inspection.false_alarms), len(inspection.misses)
    columns: list[Column[tuple[str, int, int]]] = [
        Column("Images", lambda row: row[0]),
        Column("Passed", lambda row: row[1], text.count),
        Column("Flagged", lambda row: row[2], text.count),
    ]
    rows = [("clean", len(inspection.clean) - alarms, alarms), ("attacked", misses, len(inspection.attacked) - misses)]
    with right:
        section("Confusion", "Images on each side of the threshold.", "validation")
        table("confusion", columns, rows)


def _mistakes(
    store: Store, plan: Plan, dataset: Dataset, wrong: Sequence[tuple[int, float]], kind: str, fault: str
) -> None:
    caption(f"{text.plural(len(wrong), kind)} {fault}")
    images = ((*as_judged(store.blobs, plan, dataset, position), score) for position, score in wrong[:MISTAKES_SHOWN])
    gallery(
        (picture(pixels, file_name(source)), [f"{score:.2f}", file_name(source)]) for source, pixels, score in images
    )
