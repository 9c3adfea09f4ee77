"""A container's health check: `python -m sipts_orchestrator.health orchestrator|worker`.

Both roles must reach the database and the broker. A worker must also be on the roster, under this host's name.
"""

import socket
import sys

from sipts.errors import SiptsError
from sipts_store import open_store
from sipts_workers import roster
from sipts_workers.broker import Broker
from sipts_workers.runners import broker_url


def check(role: str) -> None:
    open_store().close()
    with Broker(broker_url() or "") as broker, broker.reaching():
        hosts = {name.partition("@")[2] for name in roster.read(broker.redis).workers}
    if role == "worker" and socket.gethostname() not in hosts:
        raise SiptsError("No worker of this host is alive.")


if __name__ == "__main__":
    try:
        check(sys.argv[1])
    except SiptsError as error:
        sys.exit(str(error))
