from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from sipts import SiptsError
from sipts.engine.records import Evaluation, Generation
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit
from sipts_store import LeaseLost, job_results, tables
from sipts_store.job_results import FitnessPoint
from sipts_workers.runners import open_runners

FOUND = {name: {"dots": Evaluation(fitness=x, measures={"d": x / 3})} for name, x in [("median", 1.0), ("jpeg", 0.1)]}
GENERATION = Generation(number=0, populations={"dots": ["median", "jpeg"]}, evaluations=FOUND, seconds=0.5)


def test_a_generation_is_stored_exactly_and_once(store, job, monkeypatch):
    monkeypatch.setattr(job_results, "BATCH_ROWS", 1)
    lease = store.leases.claim(job)
    for _ in range(2):
        store.work.record(lease, GENERATION, FOUND)
    assert store.work.history(job) == [GENERATION]
    assert store.work.curve(job) == [FitnessPoint(0, "dots", 1.0, 0.55)]


def test_a_stalled_holder_can_write_nothing(store, job, found):
    stale = store.leases.claim(job)
    assert store.leases.claim_next() is None
    with store.db.write() as connection:
        connection.execute(update(tables.jobs).values(lease_until=0))
    assert store.jobs.get(job).status == "interrupted"
    assert store.leases.claim_next(excluding=[job]) is None
    assert store.leases.claim_next().job == job
    before = store.jobs.get(job)
    for write in (
        lambda: store.work.record(stale, GENERATION, FOUND),
        lambda: store.work.finish(stale, found),
        lambda: store.leases.renew(stale, "search", 1, 2),
        lambda: store.leases.fail(stale, "late"),
        lambda: store.leases.release(stale),
    ):
        with pytest.raises(LeaseLost):
            write()
    assert (store.jobs.get(job), store.work.history(job)) == (before, [])


def test_cancelling_ends_the_lease_for_good(store, job):
    lease = store.leases.claim(job)
    with pytest.raises(SiptsError, match="cancel it first"):
        store.jobs.delete(job)
    store.jobs.cancel(job)
    assert store.leases.claim(job) is None
    store.jobs.requeue(job)
    assert store.leases.claim_next()
    with pytest.raises(LeaseLost):
        store.leases.renew(lease)


def test_repeats_share_a_batch_and_each_is_claimed_once(store, job, tiny):
    old = store.jobs.get(job)
    ids = submit(store, old.clean_id, old.attacks, tiny, repeats=5)
    assert [(job.batch, job.settings.seed) for job in store.jobs.page(5)] == [(ids[0], n) for n in (4, 3, 2, 1, 0)]
    with ThreadPoolExecutor(4) as pool:
        leases = list(pool.map(lambda _: store.leases.claim_next(), range(12)))
    assert sorted(lease.job for lease in leases if lease) == [job, *ids]
    assert store.jobs.counts() == {"running": 6}
    store.jobs.cancel(ids[0])
    store.jobs.delete(ids[0])
    assert all(store.blobs[shard] for shard in store.jobs.plan(ids[1]).search)


def test_a_finished_job_keeps_what_the_library_finds(store, job, found):
    with open_runners(store) as runners:
        result = run_to_end(store, runners, job)
    assert (result.best, result.finalists, result.report) == (found.best, found.finalists, found.report)
    assert (result.model.threshold, result.model.lineage.jobs) == (found.model.threshold, (job,))
    with store.db.read() as connection:
        rows = connection.execute(select(tables.evaluations)).all()
    assert len(rows) == 2 * found.evaluations
    assert sum(row.validation_f1 is not None for row in rows) == 2 * len(
        found.finalists.keys() & {row.sequence for row in rows}
    )
    picks = {row.attack: (row.sequence, row.test_f1) for row in rows if row.best}
    assert picks == {attack: (best.sequence, found.report.attacks[attack].f1) for attack, best in found.best.items()}
