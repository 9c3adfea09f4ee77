"""Alembic revisions of the database's schema."""

import threading
from pathlib import Path

from sqlalchemy import Connection

FOLDER = Path(__file__).parent
VERSION_TABLE = "sipts_version"
REVISIONS = sorted(file.name.partition("_")[0] for file in FOLDER.glob("versions/[0-9]*.py"))
"""Oldest first. A revision's file is named after its number, so that listing them needs no Alembic."""

_one_at_a_time = threading.Lock()  # Alembic keeps the running migration in globals.


def migrate(connection: Connection) -> None:
    """Run the missing revisions in the caller's transaction."""
    with _one_at_a_time:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
