"""A SIPTS in front of a classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.detector.model import Sipts, Verdict
from sipts.errors import SiptsError
from sipts.images.arrays import Array, Layout, as_array, interpret, to_8_bits
from sipts.images.batch import Batch, Pixels

WHITES = (1, 255, 65535)


@dataclass(frozen=True)
class Guarded:
    """What became of a batch."""

    passed: NDArray[np.bool_]
    """For each input, whether it was judged clean and so reached the classifier."""
    outputs: Any
    """What the classifier returned for those inputs, in their order. None if there were none: it was not called."""
    verdicts: list[Verdict]
    """One for each input."""


@dataclass(frozen=True)
class Guard:
    """Calls `classifier` on the clean images of an array or a tensor, as exactly the 8-bit pixels that were judged.

    They keep the caller's layout, dtype, device and scale. The scale is never guessed from the values, which are the
    attacker's to choose: one bright pixel would turn the rest of a 0–1 batch black, and a picture hidden within the
    darkest level of a 0–255 image would be judged as if the classifier saw it at full brightness.
    """

    classifier: Callable[[Any], Any]
    model: Sipts
    white: int | None = None
    """The value of full intensity. By default 1 for floats and booleans, 65535 for uint16, and otherwise 255."""

    def __post_init__(self) -> None:
        if not isinstance(self.model, Sipts):
            raise SiptsError("Guard takes the classifier and then a SIPTS, such as sipts.load(path) returns.")
        if self.white not in (None, *WHITES):
            raise SiptsError(f"white is the value of full intensity: 1, 255 or 65535, not {self.white!r}.")

    def __call__(self, images: Any) -> Guarded:
        array = as_array(images)
        if array.shape[:1] == (0,):
            return Guarded(np.zeros(0, bool), None, [])
        layout = self._layout(array)
        rows = array.reshape(-1, *layout.image_shape)
        problems = _problems(rows, layout)
        verdicts = {n: Verdict(f"[{n}]", None, error=problem) for n, problem in problems.items()}
        readable = [n for n in range(len(rows)) if n not in problems]
        passed, outputs = np.zeros(len(rows), bool), None
        if readable:
            # Indexing copies, so nothing that the caller does to its array can change what was judged.
            pixels = layout.pixels(rows[readable])
            verdicts.update(zip(readable, self.model.detect(Batch(pixels, [f"[{n}]" for n in readable])), strict=True))
            passed[readable] = [verdicts[n].adversarial is False for n in readable]
            if passed.any():
                outputs = self.classifier(_like(images, layout, pixels[passed[readable]]))
        return Guarded(passed, outputs, [verdicts[n] for n in range(len(rows))])

    def _layout(self, array: Array) -> Layout:
        """From the shape and dtype alone, so that no input has a say in how its neighbours are read."""
        # Shown one row of a matrix, `interpret` goes by its length, not by how smooth the matrix is.
        shape = (1, array.shape[1]) if array.ndim == 2 else array.shape
        try:
            layout = interpret(np.broadcast_to(np.zeros((), array.dtype), shape), self.model.channels)
        except SiptsError as error:
            raise SiptsError(f"the array {error}") from error
        if layout.single and array.ndim == 2:
            layout = replace(layout, image_shape=array.shape, height=len(array))
        return replace(layout, white=self.white or (65535 if array.dtype == np.uint16 else layout.white))


def _problems(rows: Array, layout: Layout) -> dict[int, str]:
    """Why each input that is no image on this scale cannot be judged."""
    values = rows.reshape(len(rows), -1)
    slack = layout.white / 510  # Half a level of overshoot rounds away.
    problems = {}
    for n, (low, high) in enumerate(zip(values.min(1).tolist(), values.max(1).tolist(), strict=True)):
        if not np.isfinite([low, high]).all():
            problems[n] = "it holds NaN or infinite values"
        elif low < -slack or high > layout.white + slack:
            problems[n] = (
                f"it holds values from {low:.4g} to {high:.4g}, and this guard takes 0 to {layout.white}; "
                "name another scale with Guard(..., white=), and normalise inside the classifier"
            )
        elif layout.channels == 4 and _is_transparent(rows[n], layout):
            problems[n] = "it has transparent pixels"
    return problems


def _is_transparent(image: Array, layout: Layout) -> bool:
    alpha = image[3] if layout.channels_first else image[..., 3]
    return bool(to_8_bits(alpha, layout.white).min() < 255)


def _like(images: Any, layout: Layout, pixels: Pixels) -> Any:
    """The pixels in the form of `images`. A tensor makes its own like, so torch is never imported here."""
    array = layout.restore(pixels)
    return images.new_tensor(array) if hasattr(images, "new_tensor") else array
