"""Tasks that fail, and workers that must not take part."""

from collections import Counter

import pytest

from sipts import SiptsError, sequences
from sipts.filters import image_filter, registry
from sipts_orchestrator.running import in_background
from sipts_workers import task_format
from sipts_workers.celery_runner import MAX_FAILURES
from tests.servers import eventually


def test_a_task_that_always_fails_ends_only_its_own_job_which_can_be_retried(cluster, jobs):
    cluster.scale(2)
    doomed, sound = jobs.submit(shard_size=50), jobs.submit()
    cluster.rule(fail=cluster.store.jobs.plan(doomed).search[:1])
    with in_background(cluster.store):
        assert jobs.ended(doomed).error.endswith("ZeroDivisionError: a bad filter")
        jobs.assert_same_as_embedded(sound)
        assert max(Counter(t for _, t in cluster.begun() if t.kind == "separation").values()) == MAX_FAILURES
        cluster.rule()
        cluster.store.jobs.requeue(doomed)
        jobs.assert_same_as_embedded(doomed)


@pytest.fixture
def plug_in(monkeypatch):
    """Registers a filter in this process, which is the orchestrator's, and on no worker."""
    monkeypatch.setattr(registry.FILTERS, "_parts", dict(registry.FILTERS._parts))
    return image_filter()


def test_workers_that_lack_a_plug_in_filter_say_so(cluster, plug_in, orchestrator, jobs):
    @plug_in
    def halve(images):
        return images // 2

    cluster.scale(2)
    job = jobs.submit(filters=["halve"])
    assert "refuses: the filter halve is not installed there" in jobs.noted(job, "waiting for workers, as")
    assert "the filter halve is not installed" in cluster.log()


def test_a_task_in_another_versions_form_is_refused(cluster, orchestrator, jobs, monkeypatch):
    cluster.scale(2)
    monkeypatch.setattr(task_format, "pack", lambda task: [[*task, "a field of a later version"], {}])
    assert "another version of sipts" in jobs.noted(jobs.submit(), "waiting for workers, as")


def test_a_filter_that_fails_is_refused_at_once_and_is_no_outage(plug_in, jobs):
    @plug_in
    def look_up(images):
        raise FileNotFoundError("no table")

    with pytest.raises(SiptsError, match=r"The filter look_up fails .*no table"):
        jobs.submit(filters=["look_up"])


def test_a_task_that_kills_its_worker_ends_only_its_own_job(cluster, jobs):
    cluster.scale(0)
    killer = "median > median > median > median > median"
    cluster.rule(crash=[killer], pace=0.05)
    # One shard makes one deadly task. The other job's tasks run beside it, and die with it at first.
    doomed = jobs.submit("dots", population=4, length=5, start_with=[killer], shard_size=1000)
    sound = jobs.submit()

    def restart_until_failed():
        if not cluster.workers:
            cluster.start_worker(slots=4)
        return not cluster.store.jobs.get(doomed).active

    with in_background(cluster.store):
        eventually(restart_until_failed, seconds=240)
        assert cluster.store.jobs.get(doomed).error.endswith("the worker died while running it")
        assert [task.sequence for _, task in cluster.begun()].count(killer) >= MAX_FAILURES
        cluster.rule()
        jobs.assert_same_as_embedded(sound)
    cluster.scale(0)


def test_unfit_workers_refuse_and_say_why_while_a_fit_one_does_the_job(cluster, orchestrator, jobs):
    cluster.scale(0)
    name = next(name for sequence in jobs.embedded["generations"][0][1] for name in sequences.names(sequence))
    unfit = {
        f"the filter {name} gives other results there": cluster.start_worker(f"alter:{name}"),
        f"the filter {name} is not installed there": cluster.start_worker(f"lack:{name}"),
        "its database lacks the job's images": cluster.start_worker(SIPTS_DATABASE_URL=cluster.postgres.new_database()),
    }
    try:
        cluster.scale(3)
        job = jobs.submit()
        assert any(reason in jobs.noted(job, "waiting for workers, as worker-") for reason in unfit)
        assert all(reason in cluster.log() for reason in unfit)
        cluster.scale(4)
        jobs.assert_same_as_embedded(job)
    finally:
        for worker in unfit.values():
            worker.terminate()
            worker.wait()
