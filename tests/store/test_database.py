"""Finding and reaching a database, however its server was set up."""

import secrets
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import text

from sipts import SiptsError
from sipts_store import Outage, open_store
from sipts_store.events import Flagged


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
        ("sipts:{}@127.0.0.1:{}", SiptsError),
    ],
)
def test_no_error_shows_the_password(postgres, form, kind):
    password = "wrong" + "-word"
    with pytest.raises(kind) as raised:
        open_store(form.format(password, postgres.port))
    assert password not in "".join(traceback.format_exception(raised.value))
