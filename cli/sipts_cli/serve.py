"""`sipts serve`: detection over HTTP."""

from typing import Annotated

import typer

from sipts_cli import options

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")]
Host = Annotated[str, typer.Option(metavar="H", help="The address to listen on. Any but loopback needs SIPTS_TOKEN.")]


def serve(model: options.Model, port: Port = 8000, host: Host = "127.0.0.1") -> None:
    """Judge images over HTTP, and record the flagged ones. A name or an alias is followed as it moves."""
    from sipts_service.server import run
    from sipts_web.settings import ServerSettings

    run(model, ServerSettings.from_environment(host, port, "scores guide an attacker who can reach the service"))
