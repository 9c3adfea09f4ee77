"""Where the database is, and how to speak of it without its password."""

import itertools
import os
import re
from pathlib import Path
from urllib.parse import unquote

import platformdirs
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from sipts.errors import SiptsError

DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
AROUND_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)


def home() -> Path:
    """The folder for this user's data, made if need be."""
    folder = Path(os.environ.get("SIPTS_HOME") or platformdirs.user_data_dir("sipts")).expanduser().absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SiptsError(f"{folder}: cannot be the home folder ({error.strerror}); set SIPTS_HOME") from error
    return folder


def database_url(text: str | None = None) -> URL:
    """The given URL, or else SIPTS_DATABASE_URL, or else SQLite in the home."""
    text = text or os.environ.get("SIPTS_DATABASE_URL")
    url = _parse(text) if text else URL.create("sqlite", database=str(home() / "sipts.db"))
    if url.drivername == "sqlite":
        _create_privately(str(url.database))
    return url


def shown_location(url: URL) -> str:
    """With no user or password."""
    if url.drivername == "sqlite":
        return str(url.database)
    return f"postgresql://{','.join(servers(url))}" + (f"/{url.database}" if url.database else "")


def servers(url: URL) -> list[str]:
    """Each PostgreSQL host that the URL names, with its port if it has one."""
    hosts, ports = (
        ",".join(url.normalized_query.get(key, [str(given or "")])).split(",")
        for key, given in (("host", url.host), ("port", url.port))
    )
    return [
        (f"[{host}]" if host.count(":") > 1 else host) + (f":{port}" if port else "")
        for host, port in zip(hosts, itertools.cycle(ports))
    ]


def hide_password(text: str, url: URL) -> str:
    for password in filter(None, [url.password, *url.normalized_query.get("password", ())]):
        text = text.replace(password, "***")
    return text


def _parse(text: str) -> URL:
    try:
        url = _with_hosts_as_options(text)
    except (ArgumentError, ValueError):
        raise SiptsError("SIPTS_DATABASE_URL is not a URL such as postgresql://user:password@host/name") from None
    if (backend := url.get_backend_name()) not in DRIVERS:
        raise SiptsError("SIPTS_DATABASE_URL must start with postgresql:// or sqlite:///")
    if backend == "sqlite":
        if url.database in (None, "", ":memory:") or url.host or url.port or url.username or url.query:
            raise SiptsError("SIPTS_DATABASE_URL must name a file and nothing else, as in sqlite:////data/sipts.db")
    elif url.password is not None and text.split(":", 2)[2].count("@") > 1:  # Its rest would pass for the host.
        raise SiptsError("SIPTS_DATABASE_URL has more than one @; write the one in the password as %40")
    return url.set(drivername=DRIVERS[backend])


def _with_hosts_as_options(text: str) -> URL:
    """libpq takes a list of hosts, or an encoded socket folder, where SQLAlchemy reads only one plain host."""
    if not (parts := AROUND_HOSTS.fullmatch(text)) or not set(parts[2]) & set(",%"):
        return make_url(text)
    each = [make_url(f"postgresql://{server}") for server in parts[2].split(",")]
    options = {"host": ",".join(unquote(one.host or "") for one in each)}
    if any(one.port for one in each):
        options["port"] = ",".join(str(one.port or "") for one in each)
    return make_url(parts[1] + parts[3]).update_query_dict(options)


def _create_privately(file: str) -> None:
    """The keys of SIPTS live here. SQLite gives its side files the mode of this one."""
    try:
        # Never open an existing file: closing it would drop the locks that SQLite holds on it in this process.
        Path(os.path.realpath(file)).touch(0o600, exist_ok=False)
    except FileExistsError:
        pass
    except OSError as error:
        raise SiptsError(f"{file}: the database cannot be created ({error.strerror})") from error
