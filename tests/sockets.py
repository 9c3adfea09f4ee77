"""Clients that send what no HTTP library would, to a server that the test has started."""

import socket
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

FEW_FILES = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
"""Put before a command, so that a small crowd is too many for it."""


@contextmanager
def crowd(url, beginnings):
    """A connection for each of these, which has sent it."""
    address = urlsplit(url)
    with ExitStack() as stack:
        clients = []
        for beginning in beginnings:
            clients.append(stack.enter_context(socket.create_connection((address.hostname, address.port), 60)))
            with suppress(ConnectionError):
                clients[-1].sendall(beginning)
        yield clients


def post_head(length, path="/v1/detect"):
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (path.encode(), length)


def status(client):
    return int(client.recv(4096).split()[1])


def read_until_closed(client):
    """How many bytes came."""
    count = 0
    with suppress(ConnectionError):
        while data := client.recv(1 << 16):
            count += len(data)
    return count
