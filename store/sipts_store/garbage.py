"""Removing the jobs and blobs that have been marked for deletion.

Marking is one small transaction, and the rest may be cut short at any point: the next import or deletion goes on.
"""

from functools import partial

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from sipts_store.database import Database
from sipts_store.deleting import delete_rows, delete_some, give_back_space, in_one_step, in_steps
from sipts_store.tables import blobs, evaluations, holds, jobs, owners, populations

BLOBS_LOCK = "blobs"
"""Whatever adds or drops a hold takes it, so a blob cannot vanish between being found and being held."""
RELEASED = 0
"""The expiry of an owner whose blobs may already be partly gone."""
STEP_BLOBS = 32


def release(connection: Connection, which: ColumnElement[bool]) -> None:
    """Mark some owners for deletion. The caller holds BLOBS_LOCK."""
    connection.execute(update(owners).where(which).values(expires=RELEASED))


def collect_garbage(db: Database) -> None:
    expired = owners.c.expires < db.now
    with db.read() as connection:
        marked_jobs = connection.scalars(select(jobs.c.id).filter_by(state="deleting")).all()
        if not marked_jobs and not connection.scalar(select(exists().where(expired))):
            return
    for job in marked_jobs:
        for table in (evaluations, populations):
            delete_rows(db, BLOBS_LOCK, table, table.c.job_id == job)
        in_one_step(db, BLOBS_LOCK, partial(_drop_job, job))
    in_one_step(db, BLOBS_LOCK, lambda connection: release(connection, expired))
    before = _blob_count(db)
    in_steps(db, BLOBS_LOCK, _drop_holds, STEP_BLOBS)
    if db.is_sqlite or _blob_count(db) < before:  # PostgreSQL would read all the images that are new to it for nothing.
        give_back_space(db, blobs)  # Before the owners go, so that this too is taken up again after an interruption.
    delete_rows(
        db, BLOBS_LOCK, owners, (owners.c.expires == RELEASED) & ~exists().where(holds.c.owner_id == owners.c.id)
    )


def _blob_count(db: Database) -> int:
    with db.read() as connection:
        return connection.execute(select(func.count()).select_from(blobs)).scalar_one()


def _drop_job(job: int, connection: Connection) -> None:
    plan = connection.scalar(delete(jobs).filter_by(id=job).returning(jobs.c.plan_id))
    release(connection, (owners.c.id == plan) & ~exists().where(jobs.c.plan_id == plan))


def _drop_holds(connection: Connection, most: int) -> int:
    """With each, its blob goes too, unless another owner holds it."""
    released = holds.c.owner_id.in_(select(owners.c.id).filter_by(expires=RELEASED))
    hashes = [hold["hash"] for hold in delete_some(connection, holds, released, most)]
    connection.execute(delete(blobs).where(blobs.c.hash.in_(hashes), ~exists().where(holds.c.hash == blobs.c.hash)))
    return len(hashes)
