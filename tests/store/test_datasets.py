import numpy as np
import pytest
from sqlalchemy import func, select, update

from sipts import SiptsError
from sipts.images.dataset import image_at, make_dataset
from sipts_store import NotFound, blobs, tables
from sipts_store.importing import import_dataset


def blob_count(store):
    with store.db.read() as connection:
        return connection.scalar(select(func.count()).select_from(tables.blobs))


def noise(count):
    return np.random.default_rng(0).integers(0, 256, (count, 64, 64), np.uint8)


def test_the_same_content_is_reused_and_a_taken_name_is_numbered(store, sets):
    first, new = import_dataset(store, sets["clean"], "digits")
    assert new
    assert import_dataset(store, np.load(sets["clean"]), "again") == (first, False)
    assert import_dataset(store, sets["more"], "digits")[0].name == "digits-2"
    assert store.datasets.get("digits") == store.datasets.get(str(first.id)) == store.datasets.get(first.digest)
    assert (image_at(store.blobs, store.datasets.content(first.id), 7)[1][..., 0] == np.load(sets["clean"])[7]).all()


def test_an_interrupted_import_leaves_nothing(store, monkeypatch):
    monkeypatch.setattr(blobs, "BATCH_BYTES", 1)

    def interrupt(_):
        assert blob_count(store)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_dataset(store, noise(10), progress=interrupt)
    assert (store.datasets.page(), blob_count(store)) == ([], 0)


def test_an_abandoned_draft_is_collected_and_cannot_become_a_dataset(store):
    with store.blobs.draft() as draft:
        dataset = make_dataset(noise(10), draft)
        draft.flush()
        with store.db.write() as connection:
            connection.execute(update(tables.owners).values(expires=0))
        with store.blobs.draft():
            assert blob_count(store) == 0
        with pytest.raises(SiptsError, match="discarded"):
            store.datasets.add("late", dataset, draft)


@pytest.mark.parametrize("flushed", [False, True])
def test_deleting_spares_the_blobs_of_an_import_under_way(store, flushed):
    old, _ = import_dataset(store, noise(10))
    with store.blobs.draft() as draft:
        dataset = make_dataset(noise(10), draft)
        if flushed:
            draft.flush()
        store.datasets.delete(old.id)
        store.datasets.add("new", dataset, draft)
    assert all(store.blobs[hash] for hash in dataset.blob_hashes())


def test_a_dataset_can_be_deleted_only_after_its_jobs(store, job):
    datasets = store.datasets.page()
    for dataset in datasets:
        with pytest.raises(SiptsError, match="in use"):
            store.datasets.delete(dataset.id)
    store.jobs.delete(job)
    for dataset in datasets:
        store.datasets.delete(dataset.id)
    assert blob_count(store) == 0
    with pytest.raises(NotFound):
        store.datasets.get(datasets[0].id)
