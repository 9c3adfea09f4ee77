"""`sipts dashboard`: the web pages."""

from typing import Annotated

import typer


def dashboard(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8501,
    host: Annotated[
        str, typer.Option(metavar="H", help="The address to listen on. Any but loopback needs SIPTS_TOKEN.")
    ] = "127.0.0.1",
) -> None:
    """Submit, watch, browse, assemble and publish in a browser. It also runs the queued jobs."""
    from sipts_dashboard.server import run

    run(host, port)
