"""Stored datasets."""

import itertools
from dataclasses import dataclass, fields

from sqlalchemy import Connection, delete, insert, select, union

from sipts.errors import SiptsError
from sipts.images.dataset import Dataset
from sipts_store.blobs import Draft
from sipts_store.database import Database, storable
from sipts_store.deleting import in_one_step
from sipts_store.errors import NotFound
from sipts_store.garbage import BLOBS_LOCK, collect_garbage, release
from sipts_store.tables import datasets, job_attacks, jobs, owners


@dataclass(frozen=True)
class StoredDataset:
    id: int
    name: str
    digest: str
    created: float
    images: int
    sizes: str
    colour: bool
    bytes: int


_SUMMARY = select(*(datasets.c[field.name] for field in fields(StoredDataset)))


class Datasets:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, name: str, dataset: Dataset, draft: Draft) -> tuple[StoredDataset, bool]:
        """The stored dataset, and whether it is new. A name that is taken gets a number."""
        with self._db.write(BLOBS_LOCK) as connection:
            known = _same_content(connection, dataset)
            if known is None:
                draft.keep(connection)
                made = insert(datasets).values(
                    name=_free_name(connection, storable(name)),
                    digest=dataset.digest,
                    owner_id=draft.id,
                    created=self._db.now,
                    images=dataset.count,
                    sizes=str(dataset.sizes),
                    colour=dataset.colour,
                    bytes=sum(chunk.values for chunk in dataset.chunks),
                    content=dataset.model_copy(
                        update={"skipped_names": tuple(map(storable, dataset.skipped_names))}
                    ).model_dump_json(),
                )
                return StoredDataset(*connection.execute(made.returning(*_SUMMARY.selected_columns)).one()), True
        return self.get(known), False

    def get(self, key: int | str) -> StoredDataset:
        """By number, name or digest."""
        text = storable(str(key))
        tests = [] if isinstance(key, int) else [datasets.c.name == text, datasets.c.digest == text]
        if text.isdecimal() and len(text) < 10:
            tests.insert(0, datasets.c.id == int(text))
        with self._db.read() as connection:
            for test in tests:
                if row := connection.execute(_SUMMARY.where(test).order_by(datasets.c.id)).first():
                    return StoredDataset(*row)
        raise _no_dataset(text)

    def with_digest(self, digest: str) -> list[int]:
        """The same pixels may be stored twice: as originals, and as prepared images."""
        with self._db.read() as connection:
            return list(connection.scalars(select(datasets.c.id).where(datasets.c.digest == storable(digest))))

    def content(self, id: int) -> Dataset:
        with self._db.read() as connection:
            content = connection.scalar(select(datasets.c.content).where(datasets.c.id == id))
        if content is None:
            raise _no_dataset(id)
        return Dataset.model_validate_json(content)

    def page(self, limit: int | None = None, offset: int = 0) -> list[StoredDataset]:
        """Newest first."""
        with self._db.read() as connection:
            rows = connection.execute(_SUMMARY.order_by(datasets.c.id.desc()).limit(limit).offset(offset))
            return [StoredDataset(*row) for row in rows]

    def used_by(self, id: int) -> list[int]:
        """The jobs that keep a dataset from being deleted."""
        with self._db.read() as connection:
            return _users(connection, id)

    def delete(self, id: int) -> None:
        def mark(connection: Connection) -> None:
            if users := _users(connection, id):
                some = ", ".join(map(str, users[:5])) + (f" and {len(users) - 5} more" if len(users) > 5 else "")
                raise SiptsError(f"Dataset {id} is in use; first delete its jobs ({some}).")
            owner = connection.scalar(delete(datasets).where(datasets.c.id == id).returning(datasets.c.owner_id))
            if owner is None:
                raise _no_dataset(id)
            release(connection, owners.c.id == owner)

        collect_garbage(self._db)  # A job that is half deleted still uses its datasets.
        in_one_step(self._db, BLOBS_LOCK, mark)
        collect_garbage(self._db)


def _same_content(connection: Connection, dataset: Dataset) -> int | None:
    """How the pixels were saved counts too, since a search refuses some sets because of it. So does being prepared."""
    for id, content in connection.execute(
        select(datasets.c.id, datasets.c.content).where(datasets.c.digest == dataset.digest)
    ).all():
        other = Dataset.model_validate_json(content)
        if (other.lossy, other.rounded, other.prepared) == (dataset.lossy, dataset.rounded, dataset.prepared):
            return id
    return None


def _free_name(connection: Connection, wanted: str) -> str:
    taken = set(connection.scalars(select(datasets.c.name).where(datasets.c.name.startswith(wanted, autoescape=True))))
    names = itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in taken and not name.isdecimal())  # Numbers are ids.


def _users(connection: Connection, id: int) -> list[int]:
    as_clean = select(jobs.c.id).where(jobs.c.clean_id == id)
    as_attack = select(job_attacks.c.job_id).where(job_attacks.c.dataset_id == id)
    return sorted(connection.scalars(union(as_clean, as_attack)))


def _no_dataset(key: int | str) -> NotFound:
    return NotFound(f"There is no dataset {key}; see `sipts datasets list`.")
