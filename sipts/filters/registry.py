"""The filters known to this process, by name."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points

from sipts.errors import SiptsError
from sipts.kernels import F, Planes

NOTHING = "nothing"
"""How the empty sequence is written."""


@dataclass(frozen=True)
class Filter:
    name: str
    function: Callable[..., Planes]
    values: tuple[int, ...]
    default: int | None
    cost: float
    colour: bool

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]


_FILTERS: dict[str, Filter] = {}


def image_filter(*, values: tuple[int, ...] = (), cost: float = 1, colour: bool = False) -> Callable[[F], F]:
    """Register `function(images)`, or `function(images, parameter=default)`, under its own name.

    `values` are the parameters that a search may try. `cost` is its time in 3×3 filters, roughly. A `colour` filter
    leaves grey images as they are, so it is not searched on them.
    """

    def register(function: F) -> F:
        name = function.__name__
        if not re.fullmatch("[a-z_][a-z0-9_]*", name) or name == NOTHING:
            raise SiptsError(f"A filter needs a lower-case name other than {NOTHING}; rename {name}.")
        if name in _FILTERS:
            raise SiptsError(f"Two filters are named {name}; rename the one in {function.__module__}.")
        default = list(inspect.signature(function).parameters.values())[1].default if values else None
        _FILTERS[name] = Filter(name, function, values, default, cost, colour)
        return function

    return register


@functools.cache
def _load_plugins() -> None:
    for plugin in entry_points(group="sipts.filters"):
        try:
            plugin.load()
        except Exception as error:
            raise SiptsError(f"The filters in {plugin.value} failed to load: {error!r}") from error


def all_filters() -> list[Filter]:
    _load_plugins()
    return [_FILTERS[name] for name in sorted(_FILTERS)]


def find_filter(name: str) -> Filter:
    if name not in _FILTERS:
        known = ", ".join(f.name for f in all_filters())
        if name not in _FILTERS:
            raise SiptsError(f"No filter named {name!r} is installed here. The filters are: {known}.")
    return _FILTERS[name]
