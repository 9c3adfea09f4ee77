"""Arrays as attack libraries leave them: which axis is which, and what value is white."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sipts.errors import SiptsError
from sipts.images.batch import BATCH_BYTES, Batch, Pixels, Unreadable
from sipts.images.limits import MAX_PIXELS, TOO_MANY_PIXELS
from sipts.images.transparency import flattened
from sipts.pipeline import Pipeline

Array = NDArray[Any]

WHITES = (1, 255, 65535)
MIN_FLAT_SIDE = 16
"""Shorter rows are likelier to be labels, or the rows of one small image, than flattened images."""
MAX_ASPECT = 4
CLEARLY_SMOOTHER = 0.9
MAX_NORMALISED = 8
"""Floats that peak between 1 and this are standard scores or unclipped attacks, not very dark 0–255 images."""


@dataclass(frozen=True)
class Axes:
    """How an array holds its images. It applies to any array of the same form, whatever the number of images."""

    image_shape: tuple[int, ...]
    """The shape of one image as the caller holds it."""
    height: int
    width: int
    channels: int
    """1, 3, or 4 with alpha."""
    channels_first: bool
    single: bool
    """Whether the array is one image, with no axis that counts them."""
    dtype: np.dtype[Any]
    white: int
    """The value of full intensity: 1, 255 or 65535."""

    def pixels(self, array: Array, pipeline: Pipeline | None = None) -> Pixels:
        """The array's images as N×H×W×C, rounded to the nearest of 256 levels. `pipeline` only settles their alpha."""
        if self.channels_first:
            images = array.reshape(-1, self.channels, self.height, self.width).transpose(0, 2, 3, 1)
        else:
            images = array.reshape(-1, self.height, self.width, self.channels)
        return np.require(_without_alpha(to_8_bits(images, self.white), pipeline), requirements=["C", "W"])

    def on_a_smaller_scale(self, array: Array) -> NDArray[np.bool_]:
        """For each image, whether it lies between black and the first level, as 0–1 does on a scale of 0–255."""
        values, level = array.reshape(-1, math.prod(self.image_shape)), self.white / 255
        if level < 1 or (level == 1 and self.dtype.kind != "f"):
            return np.zeros(len(values), bool)
        dark = values.max(1) <= level * 255.5 / 255
        dark[dark] = (values[dark] % level != 0).any(1)
        return dark

    def at_size(self, height: int, width: int) -> "Axes":
        """The same form for images of another size."""
        shapes = {
            1: (height * width * self.channels,),
            2: (height, width),
            3: (self.channels, height, width) if self.channels_first else (height, width, self.channels),
        }
        return replace(self, image_shape=shapes[len(self.image_shape)], height=height, width=width)

    def restore(self, pixels: Pixels) -> Array:
        """The inverse of `pixels`: exactly these 8-bit images, in the caller's layout, dtype and scale."""
        if self.channels == 4:
            pixels = np.concatenate([pixels, np.full_like(pixels[..., :1], 255)], axis=-1)
        if self.channels_first:
            pixels = pixels.transpose(0, 3, 1, 2)
        levels = (np.arange(256) * self.white / 255).astype(self.dtype)
        images = np.ascontiguousarray(levels[pixels])
        return images.reshape(self.image_shape if self.single else (-1, *self.image_shape))


def interpret(array: Array, channels: int | None = None) -> Axes:
    """Work out an array's layout, or refuse it.

    A 3×H×W array is one colour image, unless `channels` is 1: then it is three grey ones.
    """
    if array.dtype.kind not in "buif":
        raise SiptsError(f"holds values of type {array.dtype}, not numbers")
    if array.size == 0:
        raise SiptsError(f"holds no images (its shape is {array.shape})")
    single = _is_single(array, channels)
    shape = array.shape if single else array.shape[1:]
    height, width, depth, channels_first = _flat_axes(array) if len(shape) == 1 else _axes(shape)
    if height * width > MAX_PIXELS:
        raise SiptsError(TOO_MANY_PIXELS)
    return Axes(shape, height, width, depth, channels_first, single, array.dtype, white_of(array))


def array_batches(
    array: Array, name: str, channels: int | None = None, pipeline: Pipeline | None = None
) -> Iterator[Batch | Unreadable]:
    """An array's images, a few megabytes at a time, named `name[0]`, `name[1]` and so on. They are not resized."""
    layout = _interpret_stack(array) if _is_stack_of_batches(array) else interpret(array, channels)
    numbers = count()
    for part in [array] if layout.single else _slices(array, len(layout.image_shape)):
        pixels, start = layout.pixels(part, pipeline), 0
        for lost, run in groupby(layout.on_a_smaller_scale(part).tolist()):
            sources = [f"{name}[{next(numbers)}]" for _ in run]
            if lost:
                yield from (Unreadable(source, smaller_scale(layout.white)) for source in sources)
            else:
                yield Batch(pixels[start : start + len(sources)], sources, rounded=array.dtype.kind == "f")
            start += len(sources)


def smaller_scale(white: int) -> str:
    return f"it seems to run from 0 to {WHITES[WHITES.index(white) - 1]}, and would be black on a scale of 0 to {white}"


def as_array(tensor: Any) -> Array:
    """A NumPy array of an array or of a torch tensor, which may be on a GPU or track gradients."""
    if not hasattr(tensor, "detach"):
        return np.asarray(tensor)
    try:
        tensor = tensor.detach().cpu()
        # NumPy has no bfloat16 or float8.
        return (tensor.float() if str(tensor.dtype).startswith(("torch.bfloat", "torch.float8")) else tensor).numpy()
    except (TypeError, RuntimeError) as error:
        raise SiptsError("is not a plain, dense tensor") from error


def to_8_bits(values: Array, white: int) -> Pixels:
    if values.dtype.kind != "f" and white == 255:
        return values.astype(np.uint8, copy=False)
    scaled = np.multiply(values, 255 / white, dtype=np.promote_types(values.dtype, np.float32), order="C")
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _without_alpha(pixels: Pixels, pipeline: Pipeline | None) -> Pixels:
    if pixels.shape[-1] != 4:
        return pixels
    column = Image.fromarray(pixels.reshape(-1, *pixels.shape[2:]))
    return np.asarray(flattened(column, pipeline)).reshape(*pixels.shape[:3], 3)


def white_of(array: Array) -> int:
    """The value that stands for full intensity, judged from the whole array."""
    if array.dtype == np.uint8:
        return 255
    if array.dtype == np.bool_:
        return 1
    extremes = np.array([(part.min(), part.max()) for part in _slices(array)], np.float64)
    low, high = extremes.min(), extremes.max()
    if not np.isfinite(extremes).all():
        raise SiptsError("holds NaN or infinite values")
    if array.dtype.kind != "f":
        if low >= 0 and high <= 255:
            return 255
        if array.dtype.kind == "u" and array.dtype.itemsize == 2:
            return 65535
        raise SiptsError(f"holds integers from {low:.0f} to {high:.0f}, but pixels run from 0 to 255")
    # Half a level of overshoot rounds away, so it is allowed.
    if low * 255 >= -0.5 and high * 255 <= 255.5:
        return 1
    if low >= -0.5 and high <= 255.5 and (high > MAX_NORMALISED or _is_whole(array)):
        return 255
    raise SiptsError(
        f"holds floats from {low:.3g} to {high:.3g}, which look normalised or unclipped; "
        "give pixels from 0 to 1 or from 0 to 255"
    )


def flat_side(length: int) -> int | None:
    """The side of the square image that a row of this length would be, if it could be one."""
    side = math.isqrt(length)
    return side if side * side == length and side >= MIN_FLAT_SIDE else None


def flat_image(length: int) -> tuple[int, int] | None:
    """The side and channels of the square image, grey or colour, that a row of this length would be."""
    for channels in 1, 3:
        if length % channels == 0 and (side := flat_side(length // channels)):
            return side, channels
    return None


def _is_stack_of_batches(array: Array) -> bool:
    match array.shape:
        case (_, _, _, _, _):
            return True
        case (_, batch, height, width):  # Too many for channels, whether they came first or last.
            return batch > 4 and min(height, width) >= MIN_FLAT_SIDE
    return False


def _interpret_stack(array: Array) -> Axes:
    """An N×B×… array is read as N·B images."""
    batch = np.broadcast_to(np.zeros((), array.dtype), (array.shape[0] * array.shape[1], *array.shape[2:]))
    return replace(interpret(batch), white=white_of(array))


def _is_whole(array: Array) -> bool:
    return all((part == np.rint(part)).all() for part in _slices(array))


def _is_single(array: Array, channels: int | None) -> bool:
    match array.shape:
        case (_,) | (_, _, 1 | 3 | 4):
            return True
        case (3, _, _):
            return channels != 1
        case (_, length):
            flat = flat_image(length)
            return flat is None or _is_one_picture(array, *flat)
        case _:
            return False


def _is_one_picture(array: Array, side: int, channels: int) -> bool:
    """Tell a 768×1024 grey picture from 768 flattened 32×32 ones, by which reading is smoother downwards."""
    rows, length = array.shape
    if max(rows, length) > MAX_ASPECT * min(rows, length):
        return False
    middle = array[rows // 2 - 32 : rows // 2 + 32].astype(np.float64)
    step_in_picture = np.abs(middle[1:] - middle[:-1]).mean()
    step_if_flattened = min(_step(middle, side), _step(middle, side * channels))
    # A square array is seldom a stack by chance, so it gets the benefit of the doubt.
    return bool(step_in_picture <= step_if_flattened * (1.25 if rows == length else 1))


def _step(rows: Array, distance: int) -> float:
    return float(np.abs(rows[:, distance:] - rows[:, :-distance]).mean())


def _flat_axes(array: Array) -> tuple[int, int, int, bool]:
    """As `_axes`, for flattened images. Colour comes plane by plane, as CIFAR has it, or pixel by pixel."""
    rows = np.atleast_2d(array)
    side, channels = flat_image(rows.shape[1]) or (0, 0)
    if channels == 1:
        return side, side, 1, False
    if channels == 3:
        some = rows[:: max(1, len(rows) // 32)].astype(np.float64)
        planes, pixels = (_step(some, apart) + _step(some, apart * side) for apart in (1, 3))
        if not min(planes, pixels) >= CLEARLY_SMOOTHER * max(planes, pixels):  # NaN is refused by name later.
            return side, side, 3, planes < pixels
    fault = "whose order of colours cannot be told" if channels else "which are not square images"
    raise SiptsError(f"has rows of {rows.shape[1]} values, {fault}; reshape it to N×H×W×C")


def _axes(shape: tuple[int, ...]) -> tuple[int, int, int, bool]:
    """The height, width and channels of one image of this shape, and whether the channels come first."""
    match shape:
        case (height, width):
            return height, width, 1, False
        case (height, width, 1 | 3 as channels):
            return height, width, channels, False
        case (1 | 3 as channels, height, width):
            return height, width, channels, True
        case (height, width, 4):
            return height, width, 4, False
        case (4, height, width):
            return height, width, 4, True
    raise SiptsError(f"holds items of shape {shape}, which are not images with 1, 3 or 4 channels, first or last")


def _slices(array: Array, image_axes: int = 3) -> Iterator[Array]:
    """A few megabytes at a time, and never part of an image."""
    for batch in array if array.ndim > image_axes + 1 else [array]:
        step = max(1, BATCH_BYTES * len(batch) // batch.size)
        for start in range(0, len(batch), step):
            yield batch[start : start + step]
            _release(array)


def _release(array: Array) -> None:
    """The pages of a mapped file count as the process's memory until they are given back."""
    read_only = isinstance(array, np.memmap) and array.mode == "r"
    if read_only and isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)
