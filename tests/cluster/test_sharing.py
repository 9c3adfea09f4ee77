"""A healthy cluster: the same results, a fair share, and no needless work."""

import json
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from sipts.candidates import parse_candidate
from sipts_orchestrator.fleet import fleet
from sipts_workers import celery_runner, live_workers, lost_tasks
from tests.cluster.rig import SIPTS
from tests.servers import eventually


def test_a_job_waits_for_workers_and_says_so(cluster, orchestrator, jobs):
    cluster.scale(0)
    job = jobs.submit()
    assert jobs.noted(job, "waiting") == "waiting for workers"
    assert fleet(cluster.store).queued_tasks == 0
    cluster.scale(1)
    jobs.assert_same_as_embedded(job)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_one_seed_gives_one_result_on_any_number_of_workers(cluster, orchestrator, jobs, count):
    cluster.scale(count)
    job = jobs.stuck_midway()  # Which shows that each of them takes part.
    cluster.rule()
    jobs.assert_same_as_embedded(job)


def test_workers_leave_and_join_in_mid_job(cluster, orchestrator, jobs):
    cluster.scale(2)
    job, leavers = jobs.stuck_midway(), cluster.workers
    for worker, how in zip(leavers, (signal.SIGTERM, signal.SIGINT), strict=True):
        worker.send_signal(how)
    newcomer = cluster.start_worker()
    cluster.rule()
    jobs.assert_same_as_embedded(job)
    assert [worker.wait() for worker in leavers] == [0, 0]
    assert newcomer.pid in {pid for pid, _ in cluster.begun()}
    assert not [w for w in cluster.store.workers.all() if any(f"-{gone.pid}-" in w.name for gone in leavers)]
    assert not [key for gone in leavers for key in cluster.broker.redis.keys(f"*worker-{gone.pid}-*")]


def test_the_search_command_needs_only_workers(cluster, sets, tiny, found):
    cluster.scale(2)
    images = ["--clean", sets["clean"], "--attack", f"signs={sets['signs']}", "--attack", f"dots={sets['dots']}"]
    options = ["--population", str(tiny.population), "--generations", str(tiny.generations), "--strict", "--json"]
    printed = json.loads(subprocess.run([*SIPTS, "search", *images, *options], capture_output=True, check=True).stdout)
    assert printed["attacks"] == json.loads(json.dumps(found.as_json()["attacks"]))
    assert cluster.begun()


def test_slow_tasks_are_not_sent_again(cluster, orchestrator, jobs):
    cluster.scale(2)
    job = jobs.stuck_midway()
    time.sleep(
        live_workers.ALIVE_SECONDS + 2 * lost_tasks.GRACE_SECONDS
    )  # Long enough to give up a task that was lost.
    seen = fleet(cluster.store)
    assert (seen.slots, seen.running_jobs, seen.problem) == (2, 1, None)
    assert 0 < seen.queued_tasks <= celery_runner.TASKS_PER_SLOT * seen.slots
    cluster.rule()
    jobs.assert_same_as_embedded(job)
    computed = Counter(task for _, task in cluster.begun() if task.kind == "separation")
    assert set(computed.values()) == {1}


def test_a_small_job_does_not_wait_for_a_large_one(cluster, orchestrator, jobs):
    cluster.scale(2)
    cluster.rule(pace=0.01)
    large = jobs.submit(population=400, shard_size=5)
    eventually(cluster.begun)
    jobs.assert_same_as_embedded(jobs.submit())
    assert (cluster.store.jobs.get(large).state, cluster.store.work.history(large)) == ("running", [])
    cluster.store.jobs.cancel(large)


def test_a_cancelled_job_goes_on_where_it_stopped(cluster, orchestrator, jobs):
    cluster.scale(2)
    job = jobs.stuck_midway()
    cluster.store.jobs.cancel(job)
    cluster.reset()
    cluster.store.jobs.requeue(job)
    jobs.assert_same_as_embedded(job)
    searched = {(task.sequence, task.features) for _, task in cluster.begun() if task.kind == "separation"}
    first = map(parse_candidate, jobs.embedded["generations"][0][1])
    assert searched and not searched & {(candidate.sequence, candidate.features) for candidate in first}


def test_celery_inspects_the_workers_and_shows_no_password(cluster):
    cluster.scale(2)
    command = [sys.executable, "-m", "celery", "-b", cluster.redis.url(), "inspect", "--json", "registered"]

    def answers():
        printed = subprocess.run(command, capture_output=True).stdout
        return len(found := json.loads(printed or "{}")) == 2 and found

    assert list(eventually(answers).values()) == [["sipts.evaluate"]] * 2
    inspect = cluster.broker.celery.control.inspect(timeout=30, limit=2)
    for shown in (inspect.conf(), inspect.stats(), inspect.report()):
        assert len(shown) == 2 and cluster.redis.password not in str(shown)
