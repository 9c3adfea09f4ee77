"""The tables. Times are seconds since 1970. A change here needs the same change in sipts_migrations.

Large values come last in a row or have a table of their own, so that lists never read them.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


def _required(name: str, *kind: Any, **options: Any) -> Column[Any]:
    return Column(name, *kind, nullable=False, **options)


def _key(name: str, *kind: Any) -> Column[Any]:
    return Column(name, *kind, primary_key=True)


def _job_key() -> Column[Any]:
    return _key("job_id", Integer, ForeignKey("jobs.id", ondelete="CASCADE"))


def _finalist_index(*columns: str) -> Index:
    """Few evaluations have validation figures, so these indexes stay small and cost a generation nothing."""
    where = text("validation_f1 IS NOT NULL")
    return Index(f"ix_finalists_{columns[0]}", *columns, sqlite_where=where, postgresql_where=where)


blobs = Table("blobs", metadata, _key("hash", Text), _required("data", LargeBinary))

# A blob lives while some owner holds it. An owner is a dataset, a plan, or a draft of either, which expires.
owners = Table("owners", metadata, _key("id", Integer), Column("expires", Double), sqlite_autoincrement=True)

holds = Table(
    "holds",
    metadata,
    _key("owner_id", Integer, ForeignKey("owners.id", ondelete="CASCADE")),
    _key("hash", Text, ForeignKey("blobs.hash")),
    Index(None, "hash"),
)

datasets = Table(
    "datasets",
    metadata,
    _key("id", Integer),
    _required("name", Text, unique=True),
    _required("digest", Text, index=True),
    _required("owner_id", Integer, ForeignKey("owners.id")),
    _required("created", Double),
    _required("images", Integer),
    _required("sizes", Text),
    _required("colour", Boolean),
    _required("bytes", BigInteger),
    _required("content", Text),
    sqlite_autoincrement=True,
)

plans = Table(
    "plans", metadata, _key("id", Integer, ForeignKey("owners.id", ondelete="CASCADE")), _required("content", Text)
)

jobs = Table(
    "jobs",
    metadata,
    _key("id", Integer),
    Column("batch", Integer, index=True),
    _required("plan_id", Integer, ForeignKey("plans.id"), index=True),
    _required("clean_id", Integer, ForeignKey("datasets.id"), index=True),
    _required("state", Text),
    Column("stage", Text),
    _required("done", Integer, default=0),
    _required("total", Integer, default=0),
    Column("note", Text),
    Column("error", Text),
    _required("token", Integer, default=0),
    _required("lease_until", Double, default=0),
    _required("created", Double),
    Column("started", Double),
    Column("finished", Double),
    _required("evaluations", Integer, default=0),
    Column("mean_f1", Double),
    Column("better_than_chance", Boolean),
    _required("settings", JSON),
    Index(None, "state", "id"),
    sqlite_autoincrement=True,  # A SIPTS names its jobs, so a number is never used twice.
)

job_attacks = Table(
    "job_attacks",
    metadata,
    _job_key(),
    _key("position", Integer),
    _required("attack", Text, index=True),
    _required("dataset_id", Integer, ForeignKey("datasets.id"), index=True),
)

# The filters that each job has tried, so that a search of the history for one can skip the other jobs.
job_filters = Table("job_filters", metadata, _job_key(), _key("filter", Text), Index(None, "filter", "job_id"))

generations = Table("generations", metadata, _job_key(), _key("number", Integer), _required("seconds", Double))

populations = Table(
    "populations",
    metadata,
    _job_key(),
    _key("generation", Integer),
    _key("attack", Text),
    _required("best_fitness", Double),
    _required("mean_fitness", Double),
    _required("sequences", JSON),
)

evaluations = Table(
    "evaluations",
    metadata,
    _job_key(),
    _key("sequence", Text),
    _key("attack", Text),
    _required("generation", Integer),
    _required("fitness", Double),
    Column("validation_f1", Double),
    Column("validation_recall", Double),
    Column("validation_auc", Double),
    _required("best", Boolean, default=False),
    Column("test_f1", Double),
    _required("measures", JSON),
    Index(None, "sequence", "job_id"),
    Index(None, "job_id", "attack", "fitness"),
    _finalist_index("validation_f1", "job_id", "sequence", "attack"),
    _finalist_index("attack", "validation_f1", "job_id", "sequence"),
    _finalist_index("job_id", "validation_f1"),
    _finalist_index("sequence", "attack", "best"),
)

results = Table(
    "results",
    metadata,
    _job_key(),
    _required("threshold", Double),
    _required("summary", JSON),
    _required("file", LargeBinary),
)

models = Table(
    "models",
    metadata,
    _key("name", Text),
    _key("version", Integer),
    _required("created", Double),
    _required("attacks", JSON),
    Column("fpr", Double),
    Column("mean_recall", Double),
    _required("lineage", JSON),
    _required("file", LargeBinary),
)

# An alias points where its latest move that was not undone put it.
alias_moves = Table(
    "alias_moves",
    metadata,
    _key("id", Integer),
    _required("name", Text),
    _required("alias", Text),
    _required("version", Integer),
    _required("moved", Double),
    Column("undone", Double),
    ForeignKeyConstraint(["name", "version"], ["models.name", "models.version"]),
    Index(None, "name", "alias", "id"),
)

events = Table(
    "events",
    metadata,
    _key("id", BigInteger().with_variant(Integer, "sqlite")),
    _required("time", Double, index=True),
    _required("source", Text),
    _required("score", Double),
    Column("attack", Text),
    _required("model", Text),
    Column("version", Integer),
    _required("size", Integer),
    _required("image", LargeBinary),
    Index(None, "id", "size"),
    Index(None, "attack", "time"),
    sqlite_autoincrement=True,
)

workers = Table(
    "workers",
    metadata,
    _key("name", Text),
    _required("concurrency", Integer),
    _required("tasks_done", BigInteger),
    _required("tasks_per_second", Double),
    _required("started", Double),
    _required("seen", Double),
)
