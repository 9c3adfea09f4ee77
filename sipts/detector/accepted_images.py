"""Which images a SIPTS may judge. On those unlike the fitted ones, a verdict would mean nothing."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from sipts.frozen import Frozen
from sipts.images.batch import Batch, Unreadable, is_grey, with_channels

ANY_LENGTH = 2**31
Side = Annotated[int, Field(ge=1, le=ANY_LENGTH)]


class AcceptedImages(Frozen):
    channels: Annotated[int, Field(ge=1, le=3)]
    short_side: tuple[Side, Side]
    """The least and the most among the fitted images, as is `long_side`."""
    long_side: tuple[Side, Side]
    size_slack: float = Field(ge=1)
    """How many times longer or shorter than those an image's sides may be."""

    def sift(self, items: Iterable[Batch | Unreadable]) -> Iterator[Batch | Unreadable]:
        """Batches with the fitted number of channels, and an error in place of each image unlike the fitted ones."""
        for item in items:
            if isinstance(item, Unreadable):
                yield item
            elif problem := self.size_problem(*item.pixels.shape[1:3]):
                yield from (Unreadable(source, problem) for source in item.sources)
            elif item.pixels.shape[3] <= self.channels:
                yield Batch(with_channels(item.pixels, self.channels), item.sources)
            else:
                yield from _grey_ones(item)

    def size_problem(self, height: int, width: int) -> str | None:
        ranges = self.short_side, self.long_side
        sides = zip(sorted((height, width)), ranges, strict=True)
        if all(least / self.size_slack <= side <= most * self.size_slack for side, (least, most) in sides):
            return None
        sizes = (f"{'any' if long == ANY_LENGTH else long}×{short}" for short, long in zip(*ranges, strict=True))
        return (
            f"its size, {width}×{height}, is far from the {' to '.join(dict.fromkeys(sizes))} that this SIPTS was "
            "fitted on; a search with --resize and --crop gives one that prepares any photo as your classifier does"
        )


def _grey_ones(batch: Batch) -> Iterator[Batch | Unreadable]:
    start = 0
    for grey, run in itertools.groupby(is_grey(batch.pixels).tolist()):
        part = slice(start, start := start + len(list(run)))
        if grey:
            yield Batch(with_channels(batch.pixels[part], 1), batch.sources[part])
        else:
            yield from (
                Unreadable(s, "it is in colour, and this SIPTS was fitted on grey images") for s in batch.sources[part]
            )
