"""Who is running tasks, how fast, and how much is waiting."""

import streamlit as st

from sipts_dashboard.installation import current
from sipts_dashboard.ui import text
from sipts_dashboard.ui.layout import empty, facts, header, notice, problems, tiles
from sipts_dashboard.ui.tables import Column, table
from sipts_orchestrator.fleet import fleet
from sipts_store import Store
from sipts_store.workers import Worker

REFRESH_SECONDS = 2

COLUMNS: list[Column[Worker]] = [
    Column("Worker", lambda worker: worker.name),
    Column(
        "Status", lambda w: "alive" if w.alive else "silent", lambda s: text.badge(s, "good" if s == "alive" else "bad")
    ),
    Column("Slots", lambda worker: worker.concurrency),
    Column("Tasks a second", lambda worker: worker.tasks_per_second if worker.alive else None, "{:,.1f}".format),
    Column("Tasks done", lambda worker: worker.tasks_done, text.count),
    Column("Started", lambda worker: text.moment(worker.started), text.when),
    Column("Last seen", lambda worker: text.moment(worker.seen), text.when),
]


def page() -> None:
    header("Workers", "A task is one sequence on one shard of images.")
    st.fragment(_fleet, run_every=REFRESH_SECONDS)(current().store)


def _fleet(store: Store) -> None:
    with problems():
        now = fleet(store)
        if now.problem:
            notice(now.problem, "bad")
        queued = [] if now.queued_tasks is None else [("Tasks waiting", text.count(now.queued_tasks), "in the broker")]
        tiles(
            ("Workers alive", len(now.alive), text.plural(now.slots, "slot")),
            ("Throughput", text.count(now.tasks_per_second), "tasks a second"),
            ("Jobs running", now.running_jobs, f"and {now.queued_jobs:,} queued"),
            *queued,
        )
        if now.workers:
            table("workers", COLUMNS, now.workers)
        if now.broker and not now.alive:
            empty("No worker is alive", "Jobs wait until you start one with “sipts worker”, on any machine.")
        facts(
            {
                "Database": store.location,
                "Broker": now.broker or "None: tasks run on threads. Set SIPTS_BROKER_URL to use more machines.",
            }
        )
