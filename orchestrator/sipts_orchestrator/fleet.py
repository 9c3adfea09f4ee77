"""Who is working, how fast, and how much is waiting: one answer for threads and for Celery."""

from dataclasses import dataclass

from sipts.errors import SiptsError
from sipts_store import Store
from sipts_store.workers import Worker
from sipts_workers.runners import broker_url

TIMEOUT = 1.0


@dataclass(frozen=True)
class Fleet:
    workers: list[Worker]
    """With those that died in the last day. Without a broker, each process that runs jobs counts as one."""
    queued_jobs: int
    running_jobs: int
    broker: str | None = None
    """Where Redis is, fit to show, or None if tasks run on threads."""
    queued_tasks: int | None = None
    """Tasks that wait in Redis. Threads have no such queue."""
    problem: str | None = None
    """Why the broker could not be asked."""

    @property
    def alive(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.alive]

    @property
    def slots(self) -> int:
        return sum(worker.concurrency for worker in self.alive)

    @property
    def tasks_per_second(self) -> float:
        return sum(worker.tasks_per_second for worker in self.alive)


def fleet(store: Store) -> Fleet:
    """It waits about a second for a broker that does not answer, and then says so in `problem`."""
    workers, jobs = store.workers.all(), store.jobs.counts()
    known = workers, jobs.get("queued", 0), jobs.get("running", 0)
    if not (url := broker_url()):
        return Fleet(*known)
    from sipts_workers.broker import Broker

    location = "SIPTS_BROKER_URL"
    try:
        with Broker(url, TIMEOUT) as broker:
            location = broker.location
            return Fleet(*known, location, broker.queued(worker.name for worker in workers if worker.alive))
    except SiptsError as error:
        return Fleet(*known, location, problem=str(error))
