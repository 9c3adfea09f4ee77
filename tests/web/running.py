import threading
from contextlib import contextmanager

from starlette.routing import Router

from sipts_web.server import make_server
from sipts_web.settings import ServerSettings


@contextmanager
def running(app, websockets=False):
    """The URL of a server on a thread, so that a test can change its limits. The app's lifespan is not run."""
    server = make_server(Router(default=app), websockets=websockets, shutdown_seconds=1)
    listener, url = ServerSettings().listen()
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
