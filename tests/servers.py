"""PostgreSQL, PgBouncer and Redis servers of the tests' own, from the installed programs, on free loopback ports."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=90):
    """The first true value of `condition`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def program(name, how_to_install):
    off_the_path = [*Path("/usr/sbin").glob(name), *Path("/usr/lib/postgresql").glob(f"*/bin/{name}")]
    found = shutil.which(name) or max(off_the_path, default=None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: {how_to_install}")
    return Path(found).resolve()


class Server:
    """As a context manager it starts, and on leaving stops and deletes its files."""

    stop_signal = signal.SIGKILL
    password = "s3cret-word"

    def __init__(self, host):
        self.host, self.port, self.process, self.account = host, free_port(), None, {}
        self.folder = Path(tempfile.mkdtemp(prefix="sipts-server-"))

    def avoid_root(self):
        """PostgreSQL and PgBouncer refuse to run as root. Call this once the folder holds their files."""
        if os.geteuid() == 0:
            users = {user.pw_name: user for user in pwd.getpwall()}
            user = users.get("postgres") or users["nobody"]
            self.account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, user.pw_uid, user.pw_gid)

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, **self.account)
        eventually(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    stop_signal = signal.SIGINT  # A fast shutdown, which drops every connection.

    def __init__(self, host=LOOPBACK, options=()):
        self.options = options
        self.initdb = program("initdb", "apt-get install postgresql")
        super().__init__(host)
        self.names = (f"test{n}" for n in itertools.count())
        (self.folder / "password").write_text(self.password)
        self.avoid_root()
        options = [
            "-D",
            "data",
            "-U",
            "sipts",
            "--pwfile=password",
            "--auth=password",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run([self.initdb, *options], check=True, capture_output=True, cwd=self.folder, **self.account)
        with (self.folder / "data" / "pg_hba.conf").open("a") as rules:
            rules.write("host all all samenet password\n")

    def command(self):
        options = ["-h", self.host, "-p", str(self.port), "-k", "", "-c", "fsync=off"]
        return [self.initdb.with_name("postgres"), "-D", self.folder / "data", *options, *self.options]

    def url(self, database="postgres"):
        return f"postgresql://sipts:{self.password}@{self.host}:{self.port}/{database}"

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, name=None):
        """The URL of an empty database."""
        name = name or next(self.names)
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class PgBouncer(Server):
    """In transaction mode, and taking its two sessions in turn, so that no client keeps one."""

    def __init__(self, postgres):
        self.program = program("pgbouncer", "apt-get install pgbouncer")
        super().__init__(LOOPBACK)
        self.postgres = postgres
        (self.folder / "users").write_text(f'"sipts" "{self.password}"\n')
        (self.folder / "settings.ini").write_text(
            f"[databases]\n* = host={postgres.host} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {self.host}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        self.avoid_root()

    def command(self):
        return [self.program, "settings.ini"]

    def before(self, url):
        """The URL that reaches the same database through this."""
        return url.replace(f"{self.postgres.host}:{self.postgres.port}/", f"{self.host}:{self.port}/")


class Redis(Server):
    """It saves nothing, so it restarts empty."""

    def __init__(self, host=LOOPBACK):
        # Debian's redis-server is a link to a program that acts on the name it is called by.
        self.program = program("redis-server", "apt-get install redis-server").with_name("redis-server")
        super().__init__(host)

    def command(self):
        options = ["--bind", self.host, "--port", str(self.port), "--requirepass", self.password]
        return [self.program, *options, "--save", ""]

    def url(self):
        return f"redis://:{self.password}@{self.host}:{self.port}/0"
