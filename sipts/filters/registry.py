"""The filters known to this process, by name."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sipts.errors import SiptsError
from sipts.kernels import F, Planes
from sipts.registry import Registry, is_plugin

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

    def __call__(self, images: Planes, *value: int) -> Planes:
        """Kernels check no bounds and share their inputs, so a plug-in gets a copy and its result is checked."""
        if not is_plugin(self.function):
            return self.function(images, *value)
        result = self.function(images.copy(), *value)
        if not isinstance(result, np.ndarray) or (result.shape, result.dtype) != (images.shape, images.dtype):
            got = f"{result.dtype} of shape {result.shape}" if isinstance(result, np.ndarray) else type(result).__name__
            raise SiptsError(f"The filter {self.name} must return uint8 of shape {images.shape}, not {got}.")
        return np.array(result, order="C")


FILTERS: Registry[Filter] = Registry("filter", "sipts.filters")


def image_filter(*, values: tuple[int, ...] = (), cost: float = 1, colour: bool = False) -> Callable[[F], F]:
    """Register `function(images)`, or `function(images, parameter=default)`, under its own name.

    `values` are the parameters that a search may try. `cost` is its time in 3×3 filters, roughly. A `colour` filter
    leaves grey images as they are, so it is not searched on them.
    """

    def register(function: F) -> F:
        name = function.__name__
        if name == NOTHING:
            raise SiptsError(f"A filter needs a name other than {NOTHING}.")
        default = list(inspect.signature(function).parameters.values())[1].default if values else None
        FILTERS.add(name, Filter(name, function, values, default, cost, colour))
        return function

    return register


def all_filters() -> list[Filter]:
    return [FILTERS[name] for name in sorted(FILTERS.names())]


def find_filter(name: str) -> Filter:
    return FILTERS[name]
