"""Imports and deletions on a disk of 24 MiB, which test_disk.py mounts as the home."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import insert

from sipts import Settings
from sipts_orchestrator.submit import submit
from sipts_store import Outage, open_store, tables
from sipts_store.importing import import_dataset

MIB = 1 << 20
HOME, RANDOM = Path(os.environ["SIPTS_HOME"]), np.random.default_rng(0)


def noise(mebibytes):
    return RANDOM.integers(0, 256, (64 * mebibytes, 128, 128), np.uint8)


def free():
    return shutil.disk_usage(HOME).free


def fill_the_disk():
    with suppress(OSError), (HOME / "filler").open("ab") as file:
        file.write(bytes(24 * MIB))
    assert not free()


def an_import_that_does_not_fit_gives_back_all_that_it_took():
    with open_store() as store:
        before = free()
        with pytest.raises(Outage, match="full"):
            import_dataset(store, noise(30))
        assert not store.datasets.page() and free() > before - MIB // 4


def datasets_and_jobs_can_be_deleted_when_nothing_is_free():
    with open_store() as store:
        first, second, third = (import_dataset(store, noise(size))[0].id for size in (8, 2, 2))
        [job] = submit(store, second, {"noise": third}, Settings.of(strict=True))
        rows = [{"sequence": f"{n:0100}", "fitness": n} for n in RANDOM.permutation(6000).tolist()]
        with store.db.write() as connection:
            connection.execute(
                insert(tables.evaluations).values(job_id=job, attack="", generation=0, measures={}), rows
            )
    for table, id, at_least in ("jobs", job, 2), ("datasets", first, 8), ("datasets", third, 2):
        fill_the_disk()
        with open_store() as store:
            getattr(store, table).delete(id)
        assert free() >= at_least * MIB
    with open_store() as store:
        assert all(store.blobs[hash] for hash in store.datasets.content(second).blob_hashes())


if __name__ == "__main__":
    an_import_that_does_not_fit_gives_back_all_that_it_took()
    datasets_and_jobs_can_be_deleted_when_nothing_is_free()
