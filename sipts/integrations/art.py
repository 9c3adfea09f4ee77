"""A SIPTS as an evasion detector of the Adversarial Robustness Toolbox."""

from dataclasses import replace
from typing import Any

import numpy as np
from art.defences.detector.evasion import EvasionDetector
from numpy.typing import NDArray

from sipts.detector.model import Sipts
from sipts.errors import SiptsError
from sipts.images.arrays import Array, as_array
from sipts.integrations.labelled_arrays import Scale, image_rows, row_batches, search_labelled


class SiptsDetector(EvasionDetector):
    """Wraps `model`, or the SIPTS that `fit` finds with `settings`, which are those of `sipts.search`.

    `white` is the value of full intensity. By default `fit` settles it, or with no fit the dtype does.
    `prepared` images skip the pipeline of the SIPTS.
    `batch_size` and `nb_epochs` belong to the interface, and change nothing.
    """

    defence_params = ["model", "settings", "white", "prepared"]  # noqa: RUF012  The base class declares it so.

    def __init__(
        self, model: Sipts | None = None, *, white: int | None = None, prepared: bool = False, **settings: Any
    ) -> None:
        super().__init__()
        self.model = model
        self.settings = settings
        self.white = white
        self.prepared = prepared
        self._scale = Scale()

    def fit(self, x: Array, y: Array, batch_size: int = 128, nb_epochs: int = 20, **kwargs: Any) -> None:
        """Search on images labelled 0 (clean) or 1 (adversarial), plainly or one-hot. `attacks=` may name each's."""
        labels = as_array(y)
        if labels.ndim == 2 and labels.shape[1] in (1, 2):
            labels = labels[:, -1]
        images = image_rows(x)
        scale = Scale.of_most(self.white, images)
        settings = {"prepared": self.prepared} | self.settings | kwargs
        self.model, self._scale = search_labelled(images, labels, scale, **settings).model, scale

    def detect(self, x: Array, batch_size: int = 128, **kwargs: Any) -> tuple[dict[str, Any], NDArray[np.bool_]]:
        """A report, and whether each image is flagged. Raises SiptsError if one cannot be judged."""
        if self.model is None:
            raise SiptsError("This detector has no SIPTS yet: call fit, or give it one.")
        scale, pipeline = replace(self._scale, named=self.white), None if self.prepared else self.model.pipeline
        verdicts = self.model.detect(row_batches(image_rows(x), scale, pipeline), prepared=self.prepared)
        if unjudged := next((verdict for verdict in verdicts if verdict.error), None):
            raise SiptsError(f"{unjudged.source}: {unjudged.error}")
        report = {
            "scores": np.array([verdict.score for verdict in verdicts]),
            "threshold": self.model.threshold,
            "attacks": [verdict.attack for verdict in verdicts],
        }
        return report, np.array([verdict.adversarial for verdict in verdicts])
