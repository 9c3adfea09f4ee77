"""Choosing jobs and datasets."""

import streamlit as st

from sipts_dashboard.ui import routes
from sipts_store import Store
from sipts_store.jobs import Job, State

RECENT = 30


def jobs(store: Store, label: str, name: str, state: State | None = None, hidden: bool = False) -> list[Job]:
    """The latest are listed, and any other can be given by its number."""
    chosen = st.multiselect(
        label,
        [f"{job.id} · {', '.join(job.attacks)}" for job in store.jobs.page(RECENT, state=state)],
        placeholder=f"{label}…" if hidden else "Choose jobs, or type a number",
        label_visibility="collapsed" if hidden else "visible",
        accept_new_options=True,
        max_selections=RECENT,
        select_all=False,
        **routes.in_url(name),
    )
    numbers = (routes.whole_number(choice.partition("·")[0].strip(), "job") for choice in chosen)
    return [store.jobs.get(number) for number in dict.fromkeys(numbers)]


def datasets(store: Store) -> dict[str, int]:
    """Each dataset's number by its name, oldest first."""
    return {dataset.name: dataset.id for dataset in reversed(store.datasets.page())}
