"""A SIPTS in front of a classifier."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sipts.detector.model import Sipts, Verdict
from sipts.errors import SiptsError
from sipts.images.arrays import as_array
from sipts.images.batch import Batch, Pixels, Unreadable, is_grey, with_channels
from sipts.images.read import ImageFile, read, read_each
from sipts.integrations.classifier_input import classify, usual_input
from sipts.integrations.image_rows import check_white, fixed_layout, problems
from sipts.pipeline import Pipeline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guarded:
    """What became of a batch."""

    passed: NDArray[np.bool_]
    """For each input, whether it reached the classifier. Outside shadow mode, only those judged clean do."""
    outputs: Any
    """What the classifier returned for those inputs, in their order. None if there were none: it was not called.
    If they are of several sizes, it is called once for each size, and this is a list of each input's row."""
    verdicts: list[Verdict]
    """One for each input."""


@dataclass(frozen=True)
class Guard:
    """Calls `classifier` on the clean images among its inputs, as exactly the 8-bit pixels that were judged.

    Paths, bytes and PIL images become an N×C×H×W float tensor for a torch module, and else an N×H×W×C array.

    An array or a tensor keeps the caller's layout, dtype, device and scale. The scale is never guessed from the
    values, which are the attacker's to choose: one bright pixel would turn the rest of a 0–1 batch black, and a picture
    hidden within the darkest level of a 0–255 image would be judged as if the classifier saw it at full brightness.
    """

    classifier: Callable[[Any], Any]
    model: Sipts
    white: int | None = None
    """The value of full intensity. By default 1 for floats and booleans, 65535 for uint16, and otherwise 255."""
    prepared: bool = False
    """Whether the inputs have been through the SIPTS's pipeline. Otherwise the guard applies it."""
    shadow: bool = False
    """Hold back only what cannot be read, to see what the SIPTS would do before it may."""
    record: Callable[[Verdict], object] | None = None
    """Is given the verdict of each input that is flagged or cannot be judged. In shadow mode the default logs it."""

    def __post_init__(self) -> None:
        if not isinstance(self.model, Sipts):
            raise SiptsError("Guard takes the classifier and then a SIPTS, such as sipts.load(path) returns.")
        check_white(self.white)

    def __call__(self, images: Any) -> Guarded:
        if isinstance(images, ImageFile):
            images = [images]
        if not (isinstance(images, list | tuple) and any(isinstance(image, ImageFile) for image in images)):
            return self._on_array(images)
        if not all(isinstance(image, ImageFile) for image in images):
            raise SiptsError("Give a guard either paths, bytes and PIL images, or one array, and not a mixture.")
        return self._on_files(images)

    @property
    def _pipeline(self) -> Pipeline | None:
        return None if self.prepared else self.model.pipeline

    def _on_files(self, files: Sequence[ImageFile]) -> Guarded:
        verdicts, passed, clean = self._judge(list(read_each(files, self._pipeline)))
        alike = [_like_the_fitted(image[None], self.model.channels)[0] for image in clean]
        outputs = classify(lambda pixels: self.classifier(usual_input(self.classifier, pixels, self.white)), alike)
        return Guarded(passed, outputs, verdicts)

    def _on_array(self, images: Any) -> Guarded:
        try:
            array = as_array(images)
        except ValueError as error:
            raise SiptsError("Give a guard arrays of one shape, or PIL images, which may differ in size.") from error
        if array.shape[:1] == (0,):
            return Guarded(np.zeros(0, bool), None, [])
        layout = fixed_layout(array, self.white, self.model.channels)
        # The copy keeps whatever the caller does to its array from changing what was judged.
        rows = array.reshape(-1, *layout.image_shape).copy()
        refused = problems(rows, layout, self._pipeline)
        items: list[Batch | Unreadable] = []
        for bad, run in groupby(range(len(rows)), refused.__contains__):
            numbers = list(run)
            if bad:
                items += [Unreadable(f"[{n}]", refused[n]) for n in numbers]
            else:
                pixels = layout.pixels(rows[numbers[0] : numbers[-1] + 1], self._pipeline)
                items += read(Batch(pixels, [f"[{n}]" for n in numbers]), pipeline=self._pipeline)

        def in_the_callers_form(pixels: Pixels) -> Any:
            """A tensor makes its own like, so torch is never imported here."""
            restored = layout.at_size(*pixels.shape[1:3]).restore(pixels)
            return images.new_tensor(restored) if hasattr(images, "new_tensor") else restored

        verdicts, passed, clean = self._judge(items)
        return Guarded(passed, classify(lambda pixels: self.classifier(in_the_callers_form(pixels)), clean), verdicts)

    def _judge(self, items: Sequence[Batch | Unreadable]) -> tuple[list[Verdict], NDArray[np.bool_], list[Pixels]]:
        """The verdicts, which of the inputs pass, and the pixels of those."""
        verdicts = self.model.detect(items, prepared=True)
        images: list[Any] = [image for item in items for image in (item.pixels if isinstance(item, Batch) else [None])]
        passed = [verdict.adversarial is False for verdict in verdicts]
        if record := self.record or (_log if self.shadow else None):
            for verdict in (verdict for verdict in verdicts if verdict.adversarial is not False):
                record(verdict)
        if self.shadow:
            passed = [image is not None for image in images]
        return verdicts, np.array(passed), list(compress(images, passed))


def _like_the_fitted(image: Pixels, channels: int) -> Pixels:
    """In shadow mode a colour image passes a grey SIPTS, and keeps its colour."""
    return with_channels(image, channels if is_grey(image).all() else 3)


def _log(verdict: Verdict) -> None:
    cause = verdict.error or f"it scores {verdict.score:.2f} and looks like {verdict.attack}"
    log.warning("%r is not judged clean: %s", verdict.source, cause)
