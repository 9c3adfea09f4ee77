"""Finding and reaching a database, however its server was set up."""

import secrets
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import text

from sipts import SiptsError
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import Outage, open_store
from sipts_store.events import Flagged
from sipts_store.location import database_url, shown_location
from sipts_workers.runners import open_runners
from tests.servers import PgBouncer, Postgres, free_port


def test_a_database_behind_a_link_is_private(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with open_store(f"sqlite:///{tmp_path}/link"):
        assert (tmp_path / "real").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "sqlite://data/x.db", "sqlite:///x.db?uri=true"])
def test_a_url_that_is_not_just_a_file_is_refused_and_makes_none(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SiptsError, match="must name a file"):
        open_store(url)
    assert not list(tmp_path.iterdir())


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(SiptsError, match=r"needs 3\.35"):
        open_store()


def test_the_servers_defaults_change_nothing(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE odd ENCODING 'SQL_ASCII' TEMPLATE template0")
        connection.execute("ALTER DATABASE odd SET extra_float_digits = 0")
        connection.execute("ALTER DATABASE odd SET default_transaction_isolation = 'repeatable read'")
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(open_store, [postgres.url("odd")] * 2)
    with first, second:
        first.events.add([Flagged(2.0**40, "数字.png", 0.1 + 0.2, None, "m", 1, b"")])
        assert [(event.source, event.score) for event in second.events.page()] == [("数字.png", 0.1 + 0.2)]


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    with PgBouncer(postgres) as server:
        yield server


def test_jobs_run_behind_pgbouncer(postgres, pgbouncer, sets, tiny, found):
    url, attacks = pgbouncer.before(postgres.new_database()), {"signs": sets["signs"], "dots": sets["dots"]}
    for _ in range(2):
        with open_store(url) as store, open_runners(store) as runners:
            assert run_to_end(store, runners, *submit_images(store, sets["clean"], attacks, tiny)).best == found.best


def test_settings_hold_behind_pgbouncer_and_reach_none_of_its_other_clients(postgres, pgbouncer):
    names = "extra_float_digits", "transaction_isolation", "idle_in_transaction_session_timeout"
    query, url = "SELECT " + ", ".join(f"current_setting('{name}')" for name in names), postgres.new_database("pooled")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ALTER DATABASE pooled SET extra_float_digits = 0")
        connection.execute("ALTER DATABASE pooled SET default_transaction_isolation = 'repeatable read'")
    with open_store(pgbouncer.before(url)) as store, psycopg.connect(pgbouncer.before(url)) as other:
        for _ in range(3):  # While the other client holds one session, ours must take the other.
            assert other.execute(query).fetchone() == ("0", "repeatable read", "0")
            for transaction, idle in (store.db.read, "5min"), (store.db.write, "10s"):
                with transaction() as connection:
                    assert tuple(connection.execute(text(query)).one()) == ("3", "read committed", idle)
            other.rollback()


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres):
    with Postgres() as standby:
        standby.new_database("several")
        with psycopg.connect(standby.url(), autocommit=True) as connection:
            connection.execute("ALTER DATABASE several SET default_transaction_read_only = on")
        hosts = ",".join(f"127.0.0.1:{port}" for port in (free_port(), standby.port, postgres.port))
        with open_store(postgres.new_database("several").replace(f"127.0.0.1:{postgres.port}", hosts)) as store:
            assert (store.location, store.jobs.counts()) == (f"postgresql://{hosts}/several", {})


@pytest.mark.parametrize("hosts", ["a", "[::1]:5", "a,b", "a:1,b", "a,[::1]:2,c:3", "%2Frun%2Fdb", "%2Frun:6,b:7"])
def test_hosts_are_read_as_libpq_reads_them(hosts):
    text = f"postgresql://user:pass,%2Fword@{hosts}/name?sslmode=require"
    url = database_url(text)
    _, ours = url.get_dialect()().create_connect_args(url)
    given = {name: str(value) for name, value in ours.items() if str(value).strip(",")}
    assert given == {name: value for name, value in conninfo_to_dict(text).items() if value.strip(",")}
    assert shown_location(url) == f"postgresql://{unquote(hosts)}/name"


def test_a_standby_is_worth_waiting_for_and_a_limit_is_not(postgres):
    with open_store(postgres.new_database()) as store:
        with pytest.raises(Outage, match="read-only"), store.db.write() as connection:
            connection.execute(text("SET TRANSACTION READ ONLY; DELETE FROM workers"))
        with pytest.raises(SiptsError, match="failed: index row"):
            store.workers.beat(secrets.token_hex(5000), 1, 0)


def test_the_home_is_private(home):
    with open_store():
        assert {path.stat().st_mode & 0o077 for path in [home, *home.iterdir()]} == {0}


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("postgres://sipts:{}@127.0.0.1:{}/postgres", Outage),
        ("postgresql://sipts@127.0.0.1:{1}/postgres?password={0}", Outage),
        ("postgresql://sipts:a@{}@127.0.0.1:{}/postgres", SiptsError),
        ("postgresql://sipts:a@{}?x@127.0.0.1:{}/postgres", SiptsError),
        ("postgresql://sipts:{0}@127.0.0.1:{1},127.0.0.1:{1}/postgres", Outage),
        ("postgresql://sipts:a,a:{}/postgres", SiptsError),
        ("postgresql://sipts:a@{},b@127.0.0.1:{}/postgres", SiptsError),
        ("sipts:{}@127.0.0.1:{}", SiptsError),
    ],
)
def test_no_error_shows_the_password(postgres, form, kind):
    password = "wrong" + "-word"
    with pytest.raises(kind) as raised:
        open_store(form.format(password, postgres.port))
    assert password not in "".join(traceback.format_exception(raised.value))
