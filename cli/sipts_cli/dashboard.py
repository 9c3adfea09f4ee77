"""`sipts dashboard`: the web pages."""

from sipts_cli.serve import Host, Port


def dashboard(port: Port = 8501, host: Host = "127.0.0.1") -> None:
    """Submit, watch, browse, assemble and publish in a browser. It also runs the queued jobs."""
    from sipts_dashboard.server import run
    from sipts_web.settings import ServerSettings

    run(ServerSettings.from_environment(host, port, "whoever opens the dashboard can download every SIPTS"))
