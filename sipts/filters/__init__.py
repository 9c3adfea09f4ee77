"""Image filters. Each is a stateless function from `Planes` to `Planes` of the same shape.

A filter's result for an image never depends on the batch that the image comes in. Importing this package registers
the filters of every module in it; other packages add theirs through the `sipts.filters` entry point.
"""

import importlib
import pkgutil

from sipts.filters.registry import Filter, all_filters, find_filter, image_filter

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["Filter", "all_filters", "find_filter", "image_filter"]
