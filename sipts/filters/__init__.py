"""Image filters. Each is a stateless function from `Planes` to `Planes` of the same shape.

A filter's result for an image never depends on the batch that the image comes in. Importing this package registers
the filters of every module in it; other packages add theirs through the `sipts.filters` entry point.
"""

from sipts.filters.registry import Filter, all_filters, find_filter, image_filter
from sipts.registry import import_modules

import_modules(__name__, __path__)

__all__ = ["Filter", "all_filters", "find_filter", "image_filter"]
