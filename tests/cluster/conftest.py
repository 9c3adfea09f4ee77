import pytest

from sipts_orchestrator.running import in_background, run_to_end
from sipts_store import open_store
from sipts_workers.runners import open_runners
from tests.cluster.rig import Cluster, essence, submit
from tests.servers import Postgres, Redis, eventually


@pytest.fixture(scope="session")
def embedded(sets, tmp_path_factory):
    """What the usual job finds on threads and SQLite."""
    with open_store(f"sqlite:///{tmp_path_factory.mktemp('embedded')}/db") as store, open_runners(store) as runners:
        job = submit(store, sets)
        run_to_end(store, runners, job)
        return essence(store, job)


@pytest.fixture(scope="session")
def _cluster(embedded, tmp_path_factory):
    """Workers take seconds to start, so tests share them. No other suite shares the servers, which get restarted."""
    with Postgres() as postgres, Redis() as redis, Cluster(postgres, redis, tmp_path_factory.mktemp("rig")) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster, monkeypatch, caplog):
    for name, url in _cluster.urls.items():
        monkeypatch.setenv(name, url)
    _cluster.reset()
    yield _cluster
    _cluster.rule()
    for server in (_cluster.postgres, _cluster.redis):
        if not server.process:
            server.start()
    for job in _cluster.store.jobs.page():
        if job.active:
            _cluster.store.jobs.cancel(job.id)
    logged = _cluster.log() + "".join(record.getMessage() for record in caplog.get_records("call"))
    assert _cluster.redis.password not in logged and _cluster.postgres.password not in logged


@pytest.fixture
def orchestrator(cluster):
    """One that runs in this process."""
    with in_background(cluster.store):
        yield


class Jobs:
    def __init__(self, cluster, sets, embedded):
        self.cluster, self.store, self.sets, self.embedded = cluster, cluster.store, sets, embedded

    def submit(self, *attacks, **changes):
        return submit(self.store, self.sets, attacks or ("signs", "dots"), **changes)

    def stuck_midway(self):
        """A job that has stored a generation, and whose next one blocks every worker until the rule is lifted."""
        held = list(self.embedded["generations"][1][1])
        self.cluster.rule(hold=held)
        job, workers = self.submit(), {worker.pid for worker in self.cluster.workers}
        eventually(lambda: {pid for pid, task in self.cluster.begun() if task.sequence in held} >= workers)
        assert len(self.store.work.history(job)) == 1
        return job

    def noted(self, job, words):
        return eventually(lambda: words in (note := self.store.jobs.get(job).note or "") and note)

    def ended(self, job):
        return eventually(lambda: not (seen := self.store.jobs.get(job)).active and seen, seconds=180)

    def assert_same_as_embedded(self, job):
        seen = self.ended(job)
        assert (seen.state, seen.error) == ("done", None)
        assert essence(self.store, job) == self.embedded


@pytest.fixture
def jobs(cluster, sets, embedded):
    return Jobs(cluster, sets, embedded)
