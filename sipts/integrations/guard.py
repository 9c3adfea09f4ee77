"""A SIPTS in front of a classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.detector.model import Sipts, Verdict
from sipts.errors import SiptsError
from sipts.images.arrays import Layout, as_array
from sipts.images.batch import Batch, Pixels
from sipts.integrations.rows import check_white, fixed_layout, problems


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
        check_white(self.white)

    def __call__(self, images: Any) -> Guarded:
        array = as_array(images)
        if array.shape[:1] == (0,):
            return Guarded(np.zeros(0, bool), None, [])
        layout = fixed_layout(array, self.white, self.model.channels)
        rows = array.reshape(-1, *layout.image_shape)
        refused = problems(rows, layout)
        verdicts = {n: Verdict(f"[{n}]", None, error=problem) for n, problem in refused.items()}
        readable = [n for n in range(len(rows)) if n not in refused]
        passed, outputs = np.zeros(len(rows), bool), None
        if readable:
            # Indexing copies, so nothing that the caller does to its array can change what was judged.
            pixels = layout.pixels(rows[readable])
            verdicts.update(zip(readable, self.model.detect(Batch(pixels, [f"[{n}]" for n in readable])), strict=True))
            passed[readable] = [verdicts[n].adversarial is False for n in readable]
            if passed.any():
                outputs = self.classifier(_like(images, layout, pixels[passed[readable]]))
        return Guarded(passed, outputs, [verdicts[n] for n in range(len(rows))])


def _like(images: Any, layout: Layout, pixels: Pixels) -> Any:
    """The pixels in the form of `images`. A tensor makes its own like, so torch is never imported here."""
    array = layout.restore(pixels)
    return images.new_tensor(array) if hasattr(images, "new_tensor") else array
