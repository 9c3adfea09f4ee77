"""Sharing a stream of images among threads, whatever their sizes, and putting the results back in its order."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.threads import cores, in_parallel

LOAD_VALUES = 768 << 10
"""About how many pixel values a thread takes at a time. With more, the allocator would map new pages for each."""

THREAD_VALUES = 32 << 10
"""Kernels on smaller stacks end so soon that threads would only pass the GIL round."""

GROUP_ITEMS = 2048

Item = Batch | Unreadable
Rows = NDArray[Any]


def map_images(function: Callable[[list[Pixels]], Rows], items: Iterable[Item]) -> Iterator[tuple[Item, Rows]]:
    """Each item with a row for each of its images. `function` gets stacks of one shape each, and returns their rows."""
    for group in _groups(items):
        batches = {n: item.pixels for n, item in enumerate(group) if isinstance(item, Batch)}
        order = sorted(batches, key=lambda n: batches[n].shape[1:])
        by_shape = itertools.groupby((batches[n] for n in order), key=lambda pixels: pixels.shape[1:])
        stacks = [joined(list(alike)) for _, alike in by_shape]
        values = sum(stack.size for stack in stacks)
        done = in_parallel(function, _loads(stacks, values), worthwhile=values > len(stacks) * THREAD_VALUES)
        rows, start = joined(done or [np.empty(0)]), 0
        places = {n: slice(start, start := start + len(batches[n])) for n in order}
        yield from ((item, rows[places.get(n, slice(0))]) for n, item in enumerate(group))


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Enough of the stream at a time to keep every core busy."""
    group: list[Item] = []
    values, enough = 0, 2 * LOAD_VALUES * cores()
    for item in items:
        group.append(item)
        values += item.pixels.size if isinstance(item, Batch) else 0
        if len(group) == GROUP_ITEMS or values > enough:
            yield group
            group, values = [], 0
    if group:
        yield group


def _loads(stacks: list[Pixels], values: int) -> list[list[Pixels]]:
    """Equal loads, and as many for each thread."""
    loads = math.ceil(values / LOAD_VALUES)
    if loads <= 1:
        return [stacks] if stacks else []
    threads = min(cores(), loads)
    load = math.ceil(values / (math.ceil(loads / threads) * threads))
    dealt: list[list[Pixels]] = []
    room = 0
    for rest in stacks:
        while len(rest):
            if room <= 0:
                dealt.append([])
                room = max(room + load, 1)
            count = math.ceil(room / rest[0].size)
            dealt[-1].append(rest[:count])
            room, rest = room - rest[:count].size, rest[count:]
    return dealt


def joined(arrays: list[Rows]) -> Rows:
    """Their concatenation, which for one is no copy."""
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
