"""Open sets of named parts: filters, feature sets, rules and kinds of processing."""

import importlib
import pkgutil
import re
from collections.abc import Iterable
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from sipts.errors import SiptsError

T = TypeVar("T")


class NotInstalled(SiptsError):
    """No part has that name."""


class Registry(Generic[T]):
    """A module adds its parts when it is imported. Other packages name such modules in an entry point group."""

    def __init__(self, noun: str, entry_point: str) -> None:
        self.noun, self._entry_point = noun, entry_point
        self._parts: dict[str, T] = {}
        self._plugins_loaded = False

    def add(self, name: str, part: T) -> T:
        if not re.fullmatch("[a-z_][a-z0-9_]*", name):
            raise SiptsError(f"A {self.noun} needs a lower-case name; rename {name}.")
        if name in self._parts:
            raise SiptsError(f"There is already a {self.noun} named {name}; rename one of them.")
        self._parts[name] = part
        return part

    def names(self) -> list[str]:
        """Of all that are installed, in the order in which they were added."""
        if not self._plugins_loaded:
            for plugin in sorted(entry_points(group=self._entry_point), key=lambda plugin: plugin.value):
                try:
                    plugin.load()
                except Exception as error:
                    raise SiptsError(f"The plug-in {plugin.value} failed to load: {error!r}") from error
            self._plugins_loaded = True
        return list(self._parts)

    def __getitem__(self, name: str) -> T:
        if name not in self._parts and name not in (known := self.names()):
            raise NotInstalled(f"No {self.noun} named {name!r} is installed. There are: {', '.join(sorted(known))}.")
        return self._parts[name]


def import_modules(package: str, path: Iterable[str]) -> None:
    """Import each module of a package, so that a new one adds its parts with no list to edit."""
    for module in pkgutil.iter_modules(path):
        importlib.import_module(f"{package}.{module.name}")


def is_plugin(code: object) -> bool:
    return code.__module__.partition(".")[0] != "sipts"
