"""The database on a disk that is full, or that other machines share."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import event, func, insert, select

from sipts import SiptsError
from sipts_store import garbage, open_store, sequence_history, tables
from sipts_store.importing import import_dataset
from sipts_store.sequence_history import Query


def noise(mebibytes, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (64 * mebibytes, 128, 128), np.uint8)


def add_evaluations(store, job, count):
    with store.db.write() as connection:
        rows = [{"sequence": str(n), "fitness": n} for n in range(count)]
        connection.execute(insert(tables.evaluations).values(job_id=job, attack="", generation=0, measures={}), rows)


def rows_in(store, table):
    with store.db.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_a_full_disk(home):
    home.mkdir()
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    on_a_small_disk += ['mount -t tmpfs -o size=24m none "$SIPTS_HOME" && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*on_a_small_disk, "true"]).returncode:
        pytest.skip("this system lets no user mount a disk of their own")
    subprocess.run([*on_a_small_disk, sys.executable, Path(__file__).with_name("full_disk.py")], check=True)


def test_deleting_gives_the_space_back(store):
    def size():
        if store.db.is_sqlite:
            return Path(store.location).stat().st_size
        with store.db.read() as connection:
            return connection.scalar(select(func.pg_table_size("blobs")))

    empty = size()
    store.datasets.delete(import_dataset(store, noise(4))[0].id)
    assert size() < empty + (1 << 18)


def test_others_write_while_a_dataset_is_deleted(home):
    with open_store() as store, closing(sqlite3.connect(home / "sipts.db", timeout=0)) as other:
        first, _ = (import_dataset(store, noise(24, seed))[0] for seed in (0, 1))
        pages = set()

        @event.listens_for(store.db.engine, "checkout")
        def write_between_steps(*_):
            with other:
                other.execute("BEGIN IMMEDIATE")
                pages.add(other.execute("PRAGMA page_count").fetchone())

        store.datasets.delete(first.id)
        assert len(pages) > 3


@pytest.mark.parametrize("step", ["_drop_job", "_drop_holds"])
def test_a_deletion_that_is_cut_short_is_finished_by_the_next(store, job, monkeypatch, step):
    add_evaluations(store, job, 10)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(garbage, step, lambda *_: 1 / 0)
        store.jobs.delete(job)
    with pytest.raises(SiptsError, match=r"is deleting|no job"):
        store.jobs.requeue(job)
    for dataset in store.datasets.page():
        store.datasets.delete(dataset.id)
    assert [table.name for table in tables.metadata.sorted_tables if rows_in(store, table)] == []


def test_a_draft_that_is_partly_collected_cannot_become_a_dataset(store):
    with pytest.raises(SiptsError, match="discarded"), store.blobs.draft() as draft:
        with store.db.write() as connection:
            garbage.release(connection, tables.owners.c.id == draft.id)
        draft.flush()


def test_an_export_under_way_keeps_no_writer_waiting(store, job, monkeypatch):
    monkeypatch.setattr(sequence_history, "PART_ROWS", 1000)
    add_evaluations(store, job, 3000)
    rows = store.history.evaluations(Query("newest"), 10_000)
    assert next(rows).fitness == 2999
    store.jobs.cancel(job)
    assert [row.fitness for row in rows] == list(reversed(range(2999)))


def seen_from_another_machine(file, folder):
    """It shares the file, and none of the memory in which WAL keeps its index."""
    with closing(sqlite3.connect(shutil.copy(file, folder / "copy.db"))) as database:
        return database.execute("SELECT name FROM workers ORDER BY name").fetchall()


def test_the_default_database_needs_no_shared_memory(home, tmp_path):
    with open_store() as store:
        store.workers.beat("a", 1, 0)
        assert not list(home.glob("*-shm"))
        assert seen_from_another_machine(home / "sipts.db", tmp_path) == [("a",)]


def test_a_wal_database_opens_whole_and_is_converted_once_no_one_else_has_it_open(home, tmp_path):
    open_store().close()
    with closing(sqlite3.connect(home / "sipts.db", isolation_level=None)) as older:
        older.executescript("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
        older.execute("INSERT INTO workers VALUES ('a', 1, 0, 0, 0, 1e12)")
        with open_store() as store:
            store.workers.beat("b", 1, 0)
            store.datasets.delete(import_dataset(store, noise(1))[0].id)
        assert older.execute("SELECT count(*) FROM workers").fetchone() == (2,)
    with open_store() as store:
        store.workers.beat("c", 1, 0)
        assert not list(home.glob("*-shm"))
        assert seen_from_another_machine(home / "sipts.db", tmp_path) == [("a",), ("b",), ("c",)]
    with closing(sqlite3.connect(home / "sipts.db")) as database:
        assert database.execute("PRAGMA auto_vacuum").fetchone() == (2,)
