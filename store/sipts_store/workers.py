"""Workers' heartbeats: who is alive, and how much each has done."""

from dataclasses import dataclass

from sqlalchemy import delete, insert, select

from sipts_store.database import Database
from sipts_store.tables import workers

ALIVE_SECONDS = 10.0
FORGET_SECONDS = 86400.0


@dataclass(frozen=True)
class Worker:
    name: str
    concurrency: int
    tasks_done: int
    tasks_per_second: float
    """Between its last two heartbeats."""
    started: float
    seen: float
    alive: bool


class Workers:
    def __init__(self, db: Database) -> None:
        self._db = db

    def beat(self, name: str, concurrency: int, tasks_done: int) -> None:
        """`tasks_done` counts from the worker's start. Only one thread may beat under a name."""
        with self._db.write() as connection:
            now = connection.execute(select(self._db.now)).scalar_one()
            last = connection.execute(delete(workers).filter_by(name=name).returning(workers)).first()
            rate = max(tasks_done - last.tasks_done, 0) / max(now - last.seen, 0.001) if last else 0
            figures = {"concurrency": concurrency, "tasks_done": tasks_done, "tasks_per_second": rate}
            connection.execute(
                insert(workers).values(name=name, started=last.started if last else now, seen=now, **figures)
            )
            if not last:
                connection.execute(delete(workers).where(workers.c.seen < now - FORGET_SECONDS))

    def leave(self, name: str) -> None:
        with self._db.write() as connection:
            connection.execute(delete(workers).filter_by(name=name))

    def all(self) -> list[Worker]:
        query = select(workers, workers.c.seen > self._db.now - ALIVE_SECONDS).order_by(workers.c.name)
        with self._db.read() as connection:
            return [Worker(*row) for row in connection.execute(query)]
