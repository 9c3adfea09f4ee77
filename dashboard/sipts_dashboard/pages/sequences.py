"""Every sequence that any job has tried."""

from functools import partial

import streamlit as st

from sipts.filters.registry import all_filters
from sipts_dashboard.installation import current
from sipts_dashboard.pages import sequence as sequence_page
from sipts_dashboard.ui import pickers, routes, text
from sipts_dashboard.ui.layout import caption, empty, header
from sipts_dashboard.ui.tables import Column, paged
from sipts_store.sequence_history import Evaluation, Order, Query

ORDERS: dict[str, Order] = {
    "Finalists, best F1 first": "validation",
    "Finalists, newest first": "newest finalists",
    "All tried, newest first": "newest",
}

COLUMNS: list[Column[Evaluation]] = [
    Column(
        "Sequence",
        lambda row: row.sequence,
        text.steps,
        lambda row: routes.SEQUENCES.url(sequence=row.sequence, job=row.job, on=row.attack),
    ),
    Column("Attack", lambda row: row.attack),
    Column("Job", lambda row: row.job, url=lambda row: routes.JOBS.url(job=row.job)),
    Column("Fitness", lambda row: row.fitness, text.figure),
    Column("Validation F1", lambda row: row.validation_f1, text.figure),
    Column("Job's test F1", lambda row: row.test_f1, text.figure),
    Column("Found in", lambda row: row.runs and f"{row.found} of {text.plural(row.runs, 'run')}"),
]


def page() -> None:
    store = current().store
    if sequence := st.query_params.get("sequence"):
        sequence_page.show(store, sequence)
        return
    header("Sequences", "What every search has tried. Open one to see what it does to the images.")
    if not (attacks := store.history.attacks()):
        empty("No sequences yet", "Every sequence that a search tries is kept, and shows up here.", routes.SEARCH)
        return
    datasets, places = pickers.datasets(store), st.columns(4)
    order = places[0].selectbox("Show", list(ORDERS), **routes.in_url("show"))
    choices = {"dataset": list(datasets), "attack": attacks, "filter": [found.name for found in all_filters()]}
    dataset, attack, used = (
        place.selectbox(name.title(), options, None, placeholder="Any", **routes.in_url(name))
        for place, (name, options) in zip(places[1:], choices.items(), strict=True)
    )
    query = Query(ORDERS[order], datasets[dataset] if dataset else None, attack, used)
    paged("sequences", COLUMNS, partial(store.history.evaluations, query))
    caption(
        "Only a job's finalists have a measured F1. The test F1 is that of the job's whole SIPTS, shown beside each "
        "attack's fittest sequence. “Found in” counts the repeats of one search that had the sequence as a finalist."
    )
