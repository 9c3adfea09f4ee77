"""One object that reaches every query. It may be shared among threads."""

from typing import Self

from sipts.detector.model import Sipts
from sipts_store import schema
from sipts_store.blobs import StoredBlobs
from sipts_store.database import Database
from sipts_store.datasets import Datasets
from sipts_store.events import Events
from sipts_store.job_results import Work
from sipts_store.jobs import Jobs
from sipts_store.leases import Leases
from sipts_store.location import database_url
from sipts_store.models import Models
from sipts_store.sequence_history import History
from sipts_store.workers import Workers


class Store:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.location = db.location
        """Where the database is, fit to show: it holds no password."""
        self.blobs = StoredBlobs(db)
        self.datasets = Datasets(db)
        self.jobs = Jobs(db)
        self.leases = Leases(db)
        self.work = Work(db)
        self.history = History(db)
        self.models = Models(db)
        self.events = Events(db)
        self.workers = Workers(db)

    def close(self) -> None:
        self.db.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_store(url: str | None = None) -> Store:
    """The database at `url`, or where the environment says. An empty one is set up."""
    store = Store(Database(database_url(url)))
    try:
        schema.prepare(store.db)
    except BaseException:
        store.close()
        raise
    return store


def load_published(reference: str) -> Sipts:
    """What `sipts.load` calls for a name."""
    with open_store() as store:
        return store.models.load(store.models.find(reference))


def upgrade(url: str | None = None) -> tuple[str, str | None]:
    """Bring the schema up to date. Returns where the database is, and the revision that it had, if any."""
    with Store(Database(database_url(url))) as store:
        return store.location, schema.upgrade(store.db)
