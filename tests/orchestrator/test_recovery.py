import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from sipts import SiptsError
from sipts_orchestrator.attempt import Watcher
from sipts_orchestrator.running import in_background, orchestrate, run_to_end
from sipts_store import open_store
from sipts_workers.runners import open_runners
from tests.servers import eventually

DIES_MIDWAY = """
import os, signal
from sipts_orchestrator.attempt import Watcher
from sipts_orchestrator.running import run_to_end
from sipts_store import open_store
from sipts_workers.runners import open_runners

with open_store() as store, open_runners(store) as runners:
    killer = Watcher(lambda stage, done, total: done == 2 and os.kill(os.getpid(), signal.SIGKILL))
    run_to_end(store, runners, 1, killer)
"""


def essence(result):
    return result.as_json() | {"search_seconds": None}


def midway(action):
    """A watcher that acts once, before the third generation."""
    actions = [action]
    return Watcher(lambda stage, done, total: done == 2 and actions and actions.pop()())


def test_a_killed_job_is_taken_over_and_ends_the_same(store, runners, queue, found):
    job = queue()
    assert subprocess.run([sys.executable, "-c", DIES_MIDWAY]).returncode == -signal.SIGKILL
    before = store.work.history(job)
    assert (len(before), store.jobs.get(job).state) == (2, "running")
    assert essence(run_to_end(store, runners, job)) == essence(found)
    assert store.work.history(job)[:2] == before


def test_an_interrupted_job_is_free_at_once(store, runners, queue, found):
    job = queue()
    with pytest.raises(KeyboardInterrupt):
        run_to_end(store, runners, job, midway(lambda: signal.default_int_handler(signal.SIGINT, None)))
    assert store.jobs.get(job).state == "queued"
    assert essence(run_to_end(store, runners, job)) == essence(found)


def test_a_cancelled_job_stops_and_can_go_on(store, runners, queue, found):
    job = queue()
    with pytest.raises(SiptsError, match="cancelled"):
        run_to_end(store, runners, job, midway(lambda: store.jobs.cancel(job)))
    assert len(store.work.history(job)) == 2
    store.jobs.requeue(job)
    with in_background(store):
        eventually(lambda: not store.jobs.get(job).active)
    assert essence(store.work.result(job)) == essence(found)


def test_an_outage_is_waited_out(postgres, queue, found, caplog):
    with open_store(postgres.new_database()) as store, open_runners(store) as runners:
        job = queue(into=store)
        repair = threading.Thread(target=lambda: eventually(lambda: "unavailable" in caplog.text) and postgres.start())
        result = run_to_end(store, runners, job, midway(lambda: (postgres.stop(), repair.start())))
        repair.join()
    assert essence(result) == essence(found)
    assert postgres.password not in caplog.text


@contextmanager
def orchestrating(store, runners):
    stop = threading.Event()
    loop = threading.Thread(target=orchestrate, args=(store, runners, stop))
    loop.start()
    try:
        yield
    finally:
        stop.set()
        loop.join()


def test_a_failing_task_ends_only_its_own_job(store, runners, queue):
    doomed, sound = queue("signs"), queue("dots")
    shards = store.jobs.plan(doomed).search

    def checked(task):
        if task.shard in shards:
            raise ZeroDivisionError("a bad filter")
        return task

    def faulty(waiting):
        return lambda tasks: runners(waiting)(map(checked, tasks))

    with orchestrating(store, faulty):
        eventually(lambda: not any(job.active for job in store.jobs.page()))
    assert (store.jobs.get(doomed).error, store.jobs.get(sound).state) == ("ZeroDivisionError: a bad filter", "done")


def test_a_waiting_runner_shows_its_note_and_stops_with_the_orchestrator(store, queue):
    job = queue()

    def starved(waiting):
        return lambda tasks: eventually(lambda: waiting("waiting for workers"))

    with orchestrating(store, starved):
        eventually(lambda: store.jobs.get(job).note == "waiting for workers")
    assert store.jobs.get(job).state == "queued"


def test_the_command_runs_the_queue_until_it_is_terminated(store, queue, spawn):
    job, process = queue(), spawn("orchestrator")
    eventually(lambda: not store.jobs.get(job).active)
    process.terminate()
    assert (process.wait(), store.jobs.get(job).state) == (0, "done")
