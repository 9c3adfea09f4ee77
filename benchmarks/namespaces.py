"""Network namespaces that stand in for machines: a hub for the servers, and a spoke for each worker.

They are wired only to each other, so this machine's own network is neither changed nor reachable. Needs root and `ip`.
"""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

HUB_ADDRESS = "10.77.0.1"


@dataclass(frozen=True)
class Network:
    hub: str
    spokes: int

    def spoke(self, number: int) -> str:
        return f"{self.hub}-{number}"

    def set_link(self, number: int, up: bool) -> None:
        """A link that is down drops packets without a word to either end."""
        _ip(self.hub, f"link set spoke{number} {'master hub' if up else 'nomaster'}")

    @contextmanager
    def built(self) -> Iterator[None]:
        with ExitStack() as removals:
            for name in (self.hub, *map(self.spoke, range(self.spokes))):
                subprocess.run(["ip", "netns", "add", name], check=True)
                removals.callback(subprocess.run, ["ip", "netns", "delete", name])
            _ip(self.hub, "link set lo up")
            _ip(self.hub, "link add hub address 02:00:00:00:00:01 up type bridge")
            _ip(self.hub, f"address add {HUB_ADDRESS}/24 dev hub")
            for number in range(self.spokes):
                spoke = self.spoke(number)
                _ip(self.hub, f"link add spoke{number} up master hub type veth peer name eth0 netns {spoke}")
                _ip(spoke, f"address add {HUB_ADDRESS}{number}/24 dev eth0")
                _ip(spoke, "link set eth0 up")
            yield


def inside(namespace: str) -> list[str]:
    """What to put before a command. `ip` becomes that command, so signals reach it."""
    return ["ip", "netns", "exec", namespace]


def _ip(namespace: str, command: str) -> None:
    subprocess.run(["ip", "-netns", namespace, *command.split()], check=True)
