"""What statements are written with.

A *statement* says in plain tensor arithmetic what a feature set or a rule computes. Tests compare the fast code with
it, and the red team follows its gradient. So going forward it gives the exact value, and going backward a slope that
is of use: a cap, a threshold or a bin goes through a `SoftTable`, which softens it.

Statements call their tensors' own methods and the functions here, and keep to the type of float that they are given.
PyTorch is imported only when one runs, since scoring and searching do without it.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sipts.kernels import Flat, kernel

if TYPE_CHECKING:
    from torch import Tensor
else:
    Tensor = Any

BLUR_GROWTH = 1 / 4
"""The share of a value by which a table's blur has grown there."""


def cat(parts: Sequence[Tensor], axis: int) -> Tensor:
    import torch

    return torch.cat(list(parts), axis)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    import torch

    return torch.stack(list(parts), axis)


def mix(matrix: Flat, values: Tensor) -> Tensor:
    """Weighted sums along the first axis, one for each row of the matrix."""
    return (values.new_tensor(matrix) @ values.flatten(1)).view(len(matrix), *values.shape[1:])


def with_gradient_of(stand_in: Tensor, value: Tensor) -> Tensor:
    """`value` going forward, and `stand_in` going backward."""
    return with_backward(value, lambda gradient: gradient, stand_in)


def floor(values: Tensor) -> Tensor:
    """Rounded down going forward, and unchanged going backward."""
    return with_gradient_of(values, values.floor())


def with_backward(value: Tensor, backward: Callable[[Tensor], Any], *inputs: Tensor) -> Tensor:
    """`value`, as a function of the inputs. `backward` turns a gradient by it into the gradient by each of them."""
    return _autograd_function().apply(value.detach(), backward, *inputs)


@functools.cache
def _autograd_function() -> Any:
    import torch

    class WithBackward(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, value: Tensor, backward: Callable[[Tensor], Any], *inputs: Tensor) -> Tensor:
            context.to_inputs = backward
            return value

        @staticmethod
        def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
            found = context.to_inputs(gradient)
            return None, None, *(found if isinstance(found, tuple) else [found])

    return WithBackward


def windows(planes: Tensor, side: int) -> Tensor:
    """Every square that fits in …×H×W planes, as side²×…×h×w: first by the place within it, in reading order.

    To `mix` these by a matrix of patterns is a convolution, and with few channels it is quicker than PyTorch's.
    """
    shape, places = planes.shape, _window_places(planes.shape, side)
    value = stack([planes.detach()[place] for place in places], 0)
    return with_backward(value, lambda gradient: add_up_windows(gradient, shape), planes)


def add_up_windows(squares: Tensor, shape: Sequence[int]) -> Tensor:
    """The transpose of `windows`: planes of this shape, with each value added where it would have come from."""
    planes = squares.new_zeros(shape)
    for place, values in zip(_window_places(shape, math.isqrt(len(squares))), squares, strict=True):
        planes[place].add_(values)
    return planes


def _window_places(shape: Sequence[int], side: int) -> list[Any]:
    height, width = (max(length - side + 1, 0) for length in shape[-2:])
    return [np.s_[..., y : y + height, x : x + width] for y, x in itertools.product(range(side), repeat=2)]


class SoftTable:
    """A function of whole numbers, whose slope is softened so that a value feels a step or a bend that lies near it.

    `function` takes a NumPy column of them and gives a row of results for each. It is constant beyond ± `reach`.
    The slope is its mean slope within ± `blur` of 0, and within more of larger values. A good blur is how far a value
    moves when the pixels move by two or three grey levels.
    """

    def __init__(self, function: Callable[[Flat], Flat], reach: int, blur: int = 2) -> None:
        self._function, self._reach, self._blur = function, reach, blur

    @functools.cached_property
    def _results_and_slopes(self) -> tuple[Flat, Flat]:
        farthest = math.ceil((self._reach + self._blur + 1) / (1 - BLUR_GROWTH))  # From here on, the slope is 0.
        values = np.arange(-farthest, farthest + 1)[:, None]
        width = self._blur + (abs(values) * BLUR_GROWTH).astype(int)
        below, results, above = (self._function(values + step).astype(float) for step in (-width, 0, width))
        return results, (above - below) / (2 * width)

    def at(self, values: Tensor) -> Tensor:
        """The result for each value, from a function that has just one."""
        results, slopes = (values.new_tensor(table.T) for table in self._results_and_slopes)
        rows = _rows(values)

        def backward(gradient: Tensor) -> Tensor:
            return _looked_up(slopes, rows).view_as(gradient).mul_(gradient)

        return with_backward(_looked_up(results, rows).view_as(values), backward, values)

    def total(self, values: Tensor) -> Tensor:
        """Each result's sum over the last axis, whose place they take."""
        results, slopes = map(values.new_tensor, self._results_and_slopes)
        shape, rows = values.shape, _rows(values)
        counts = rows.new_zeros(len(rows), len(results))
        _count(rows.numpy(), counts.numpy())

        def backward(gradient: Tensor) -> Tensor:
            return _looked_up(gradient.reshape(len(rows), -1) @ slopes.T, rows).view(shape)

        return with_backward((counts @ results).view(*shape[:-1], -1), backward, values)


def _rows(values: Tensor) -> Tensor:
    return values.detach()[None].flatten(0, -2).contiguous()


def _looked_up(tables: Tensor, rows: Tensor) -> Tensor:
    out = rows.new_empty(rows.shape)
    _look_up(tables.contiguous().numpy(), rows.numpy(), out.numpy())
    return out


@kernel
def _look_up(tables: Flat, rows: Flat, out: Flat) -> None:
    """The rows share one table, or each has its own. A table has 0 in the middle."""
    for n in range(len(rows)):
        table, row, results = tables[n % len(tables)], rows[n], out[n]
        for i, place in enumerate(_places(row, len(table) // 2)):
            results[i] = table[place]


@kernel
def _count(rows: Flat, counts: Flat) -> None:
    for n in range(len(rows)):
        tally = np.zeros(counts.shape[1], np.uint32)
        for place in _places(rows[n], len(tally) // 2):
            tally[place] += 1
        counts[n] = tally


@kernel
def _places(values: Flat, middle: int) -> Flat:
    """A loop of its own, because this one vectorises and a look-up does not."""
    places, last = np.empty(len(values), np.uint32), np.int32(2 * middle)
    for i in range(len(values)):
        places[i] = min(max(np.int32(np.int32(np.rint(values[i])) + np.int32(middle)), np.int32(0)), last)
    return places
