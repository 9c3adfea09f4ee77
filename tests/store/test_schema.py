import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from sipts import SiptsError
from sipts_migrations import REVISIONS, VERSION_TABLE
from sipts_store import open_store, schema, upgrade
from sipts_store.tables import metadata

RACER = """
import sys, sipts_store
input("ready\\n")
sipts_store.open_store(sys.argv[1])
print("alembic" in sys.modules)
"""


def test_the_migrations_produce_the_tables(store):
    with store.db.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISIONS[-1]


def test_processes_may_race_to_set_up_and_later_ones_need_no_alembic(database_url):
    command = [sys.executable, "-c", RACER, database_url]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
    assert sorted(racer.communicate()[0].strip() for racer in racers) == [b"False", b"False", b"True"]


def test_a_newer_database_is_refused_untouched(store, database_url):
    with store.db.write() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    for action in (open_store, upgrade):
        with pytest.raises(SiptsError, match="newer sipts"):
            action(database_url)
    with store.db.read() as connection:
        assert connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == "9999"


def test_an_older_database_names_the_upgrade(store, database_url, monkeypatch):
    monkeypatch.setattr(schema, "REVISIONS", [*REVISIONS, "9999"])
    with pytest.raises(SiptsError, match="sipts db upgrade"):
        open_store(database_url)
