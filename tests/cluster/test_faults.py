"""Each fault lands while workers hold tasks of the second generation, and the job ends as if it had not."""

import signal
from collections import Counter

import pytest

from sipts_orchestrator.running import in_background
from sipts_workers import celery_runner
from tests.cluster.rig import kill
from tests.servers import eventually


@pytest.fixture(autouse=True)
def _two_workers(cluster):
    cluster.scale(2)


def test_a_result_delivered_twice(cluster, orchestrator, jobs):
    job = jobs.stuck_midway()
    cluster.rule(twice=True)
    jobs.assert_same_as_embedded(job)
    assert 2 in Counter(task for _, task in cluster.begun() if task.kind == "separation").values()


def test_a_worker_killed(cluster, orchestrator, jobs):
    job = jobs.stuck_midway()
    kill(cluster.workers[0])
    cluster.rule()
    jobs.assert_same_as_embedded(job)


def test_all_workers_killed(cluster, orchestrator, jobs):
    job = jobs.stuck_midway()
    for worker in cluster.workers:
        kill(worker)
    cluster.rule()
    jobs.noted(job, "waiting for workers")
    cluster.scale(2)
    jobs.assert_same_as_embedded(job)


def test_a_worker_frozen(cluster, orchestrator, jobs):
    job, frozen = jobs.stuck_midway(), cluster.workers[0]
    frozen.send_signal(signal.SIGSTOP)
    try:
        cluster.rule()
        jobs.assert_same_as_embedded(job)
    finally:
        frozen.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.pid in cluster.joined())


def test_redis_restarted_empty(cluster, orchestrator, jobs):
    job = jobs.stuck_midway()
    cluster.redis.stop()
    cluster.rule()
    assert cluster.redis.password not in jobs.noted(job, "The broker at redis://127.0.0.1")
    cluster.redis.start()
    jobs.assert_same_as_embedded(job)


def test_postgresql_restarted(cluster, orchestrator, jobs, caplog):
    job = jobs.stuck_midway()
    cluster.postgres.stop()
    cluster.rule()
    eventually(lambda: any(r.threadName.startswith("sipts-job") and "database" in r.message for r in caplog.records))
    cluster.postgres.start()
    jobs.assert_same_as_embedded(job)


def test_a_worker_without_its_database_does_not_fail_the_job(cluster, orchestrator, jobs):
    cluster.rule(hold=list(jobs.embedded["generations"][0][1]))
    job = jobs.submit(shard_size=59)  # No worker has these shards yet.
    eventually(cluster.begun)
    cluster.postgres.stop()
    cluster.rule()
    eventually(lambda: max(Counter(task for _, task in cluster.begun()).values()) > celery_runner.MAX_FAILURES)
    cluster.postgres.start()
    jobs.assert_same_as_embedded(job)


def test_the_orchestrator_killed(cluster, jobs):
    first = cluster.start_orchestrator()
    job = jobs.stuck_midway()
    with in_background(cluster.store):
        kill(first)
        cluster.rule()
        jobs.assert_same_as_embedded(job)


def test_a_stalled_orchestrator_is_taken_over_and_writes_nothing_when_it_wakes(cluster, jobs):
    stalled = cluster.start_orchestrator()
    try:
        job = jobs.stuck_midway()
        stalled.send_signal(signal.SIGSTOP)
        cluster.rule()
        with in_background(cluster.store):
            jobs.assert_same_as_embedded(job)
        finished = cluster.store.jobs.get(job), cluster.store.work.history(job)
        stalled.send_signal(signal.SIGCONT)
        eventually(lambda: f"Job {job} was cancelled or taken over" in cluster.log())
        assert (cluster.store.jobs.get(job), cluster.store.work.history(job)) == finished
    finally:
        kill(stalled)
