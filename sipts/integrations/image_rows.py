"""Arrays with an image in each row, read so that no row has a say in how its neighbours are read."""

from dataclasses import replace

import numpy as np

from sipts.errors import SiptsError
from sipts.images.arrays import WHITES, Array, Axes, interpret, to_8_bits
from sipts.pipeline import Pipeline


def check_white(white: int | None) -> None:
    if white not in (None, *WHITES):
        raise SiptsError(f"white is the value of full intensity: 1, 255 or 65535, not {white!r}.")


def fixed_layout(array: Array, white: int | None, channels: int | None = None) -> Axes:
    """From the shape and dtype alone. By default white is 1 for floats and booleans, 65535 for uint16, else 255."""
    check_white(white)
    # Shown one row of a matrix, `interpret` goes by its length, not by how smooth the matrix is.
    # Blank rows of colour, whose order only their values would tell, are refused.
    shape = (1, array.shape[1]) if array.ndim == 2 else array.shape
    try:
        layout = interpret(np.broadcast_to(np.zeros((), array.dtype), shape), channels)
    except SiptsError as error:
        raise SiptsError(f"the array {error}") from error
    if layout.single and array.ndim == 2:
        layout = replace(layout, image_shape=array.shape, height=len(array))
    return replace(layout, white=white or (65535 if array.dtype == np.uint16 else layout.white))


def problems(rows: Array, layout: Axes, pipeline: Pipeline | None) -> dict[int, str]:
    """Why each row that is no image on this scale cannot be judged."""
    values = rows.reshape(len(rows), -1)
    slack = layout.white / 510  # Half a level of overshoot rounds away.
    found = {}
    for n, (low, high) in enumerate(zip(values.min(1).tolist(), values.max(1).tolist(), strict=True)):
        if not np.isfinite([low, high]).all():
            found[n] = "it holds NaN or infinite values"
        elif low < -slack or high > layout.white + slack:
            found[n] = (
                f"it holds values from {low:.4g} to {high:.4g}, where 0 to {layout.white} are expected; "
                "name another scale with white=, and normalise inside the classifier"
            )
        elif pipeline is None and layout.channels == 4 and _is_transparent(rows[n], layout):
            found[n] = "it has transparent pixels"
    return found


def _is_transparent(image: Array, layout: Axes) -> bool:
    alpha = image[3] if layout.channels_first else image[..., 3]
    return bool(to_8_bits(alpha, layout.white).min() < 255)
