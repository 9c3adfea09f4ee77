"""Each dashboard page's time with 10 jobs, and with 1,000 jobs and a million evaluations.

    python -m benchmarks.dashboard [--jobs N]

One real search of the demo data is padded to 1,000 evaluations with random sequences, and copied. The time is that of
the page's script, in which all queries run; a browser would add the same to both columns.
"""

import argparse
import logging
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from random import Random
from statistics import median
from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, update
from streamlit.testing.v1 import AppTest

from benchmarks.tables import table
from sipts.demo import sample
from sipts.filters.registry import all_filters
from sipts.sequences import canonical
from sipts.settings import Settings
from sipts_assembly.assembler_cache import AssemblerCache
from sipts_dashboard.allowed_folders import Folders
from sipts_dashboard.installation import Installation, use
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import Store, open_store, tables
from sipts_store.events import Flagged
from sipts_store.importing import import_dataset
from sipts_workers.runners import Runners, open_runners

FEW, REPEATS, EVALUATIONS, FINALISTS, FLAGGED, ROUNDS = 10, 5, 1000, 24, 10, 9
"""Jobs come in batches of REPEATS, and each brings EVALUATIONS rows and FLAGGED inputs. Every tenth is published."""

RARE = "rare"
"""A dataset that no job has, which is the most that a filter can have to skip."""

ALL = {"show": "All tried, newest first"}
VIEWS: dict[str, tuple[str, dict[str, Any]]] = {
    "Datasets": ("datasets", {}),
    "A dataset": ("datasets", {"dataset": "1"}),
    "New search": ("search", {"clone": "1"}),
    "Jobs": ("jobs", {}),
    "Jobs compared": ("jobs", {"compare": ["1", "2", "3"]}),
    "A job": ("jobs", {"job": "5"}),
    "Finalists by F1": ("sequences", {}),
    "Finalists of an attack and a filter": ("sequences", {"attack": "cw", "filter": "median"}),
    "Finalists of a dataset": ("sequences", {"dataset": "demo/jsma"}),
    "Finalists of an unused dataset": ("sequences", {"dataset": RARE}),
    "Finalists with an unused filter": ("sequences", {"filter": "predict_channel"}),
    "Finalists, newest first": ("sequences", {"show": "Finalists, newest first"}),
    "Newest finalists of an attack": ("sequences", {"show": "Finalists, newest first", "attack": "cw"}),
    "All sequences": ("sequences", ALL),
    "All sequences, page 100": ("sequences", ALL | {"page": "100"}),
    "All of an attack and a filter": ("sequences", ALL | {"attack": "cw", "filter": "median"}),
    "All of a dataset": ("sequences", ALL | {"dataset": "demo/clean"}),
    "All of an unused dataset": ("sequences", ALL | {"dataset": RARE}),
    "All with an unused filter": ("sequences", ALL | {"filter": "predict_channel"}),
    "A sequence": ("sequences", {"sequence": "median", "measure": "1"}),
    "Assemble: choosing a job": ("assemble", {}),
    "Assemble: a pool": ("assemble", {"jobs": "5"}),
    "Published": ("published", {}),
    "A version": ("published", {"model": "demo:1"}),
    "Monitor": ("monitor", {"period": "Month"}),
    "Workers": ("workers", {}),
}

SCRIPT = """
import time
import streamlit as st
from sipts_dashboard.pages import {0}

began = time.perf_counter()
{0}.page()
st.session_state.seconds = time.perf_counter() - began
"""


@contextmanager
def installation_with(jobs: int) -> Iterator[Installation]:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(f"sqlite:///{folder}/sipts.db") as store,
        open_runners(store) as runners,
        closing(AssemblerCache(store, runners)) as assemblers,
    ):
        fill(store, runners, jobs)
        yield Installation(store, runners, assemblers, Folders(None))


def fill(store: Store, runners: Runners, jobs: int) -> None:
    clean, attacks = sample()
    [job] = submit_images(store, clean, attacks, Settings.of(population=6, generations=3, start_with=["median"]))
    model, rng = run_to_end(store, runners, job).model, Random(0)
    import_dataset(store, list(attacks.values()), RARE)
    with store.db.write() as connection:
        for offset in range(1, FEW):
            _copy(connection, 1, offset)
        for job in range(1, FEW + 1):
            _pad(connection, job, list(attacks), rng)
        for offset in range(FEW, jobs, FEW):
            _copy(connection, FEW, offset)
        connection.execute(update(tables.jobs).values(batch=(tables.jobs.c.id - 1) // REPEATS * REPEATS + 1))
    for _ in range(jobs // FEW):
        store.models.publish("demo", model)
    with zipfile.ZipFile(attacks["fgsm"]) as archive:
        image = archive.read(next(name for name in archive.namelist() if name.endswith(".png")))
    times = sorted(time.time() - rng.uniform(0, 29 * 86400) for _ in range(jobs * FLAGGED))
    store.events.add([Flagged(at, "request", 5, rng.choice(list(attacks)), "demo", 1, image) for at in times])


def _copy(connection: Connection, last: int, offset: int) -> None:
    """Copy the jobs up to `last`, under numbers that are `offset` higher."""
    owned: list[Table] = [
        tables.job_attacks,
        tables.job_filters,
        tables.generations,
        tables.populations,
        tables.evaluations,
        tables.results,
    ]
    for source, key in [(tables.jobs, tables.jobs.c.id), *((source, source.c.job_id) for source in owned)]:
        rows = select(*(column + offset if column is key else column for column in source.c)).where(key <= last)
        connection.execute(insert(source).from_select(source.c.keys(), rows))


def _pad(connection: Connection, job: int, attacks: list[str], rng: Random) -> None:
    """A third of the finalists tie at an F1 of 1, as they do on an easy attack."""
    c, names = tables.evaluations.c, [found.name for found in all_filters() if not found.colour]
    known = set(connection.scalars(select(c.sequence).where(c.job_id == job)))
    finalists = set(connection.scalars(select(c.sequence).where(c.job_id == job, c.validation_f1.is_not(None))))
    measures, rows = connection.scalar(select(c.measures).limit(1)), []
    while len(known) * len(attacks) < EVALUATIONS:
        if (sequence := canonical(">".join(rng.choices(names, k=rng.randint(2, 4))))) not in known:
            known.add(sequence)
            if len(finalists) < FINALISTS:
                finalists.add(sequence)
            for attack in attacks:
                f1 = min(rng.uniform(0.7, 1.15), 1) if sequence in finalists else None
                rows.append({"sequence": sequence, "attack": attack, "fitness": rng.uniform(0, 9), "validation_f1": f1})
    connection.execute(insert(tables.evaluations).values(job_id=job, generation=0, measures=measures), rows)
    connection.execute(delete(tables.job_filters).filter_by(job_id=job))
    connection.execute(insert(tables.job_filters).values(job_id=job), [{"filter": name} for name in names])


def timings(installation: Installation, page: str, query: dict[str, Any]) -> Iterator[float]:
    """The seconds of each of ROUNDS runs, after one that imports, compiles and fits."""
    view = AppTest.from_string(SCRIPT.format(page), default_timeout=120)
    view.query_params.update(query)
    for run in range(1 + ROUNDS):
        with use(installation):
            view.run()
        if view.exception or dict(view.query_params).keys() != query.keys():
            raise RuntimeError(f"The {page} page failed, or refused {query}.")
        if run:
            yield view.session_state.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1000)
    many = parser.parse_args().jobs
    logging.disable(logging.WARNING)
    with ExitStack() as stack:
        both = [stack.enter_context(installation_with(jobs)) for jobs in (FEW, many)]
        headings, rows = [], []
        for installation in both:
            with installation.store.db.read() as connection:
                stored = connection.scalar(select(func.count()).select_from(tables.evaluations))
            headings.append(f"{sum(installation.store.jobs.counts().values()):,} jobs, {stored:,} evaluations (ms)")
        for name, view in VIEWS.items():
            # The two take turns, so that any other load hits both.
            rounds = zip(*(timings(installation, *view) for installation in both), strict=True)
            small, large = map(median, zip(*rounds, strict=True))
            rows.append([name, f"{small * 1000:.1f}", f"{large * 1000:.1f}", f"{large / small:.2f}"])
    table(["page", *headings, "ratio"], rows)


if __name__ == "__main__":
    main()
