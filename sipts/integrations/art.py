"""A SIPTS as an evasion detector of the Adversarial Robustness Toolbox."""

from typing import Any

import numpy as np
from art.defences.detector.evasion import EvasionDetector
from numpy.typing import NDArray

from sipts.detector.model import Sipts
from sipts.errors import SiptsError
from sipts.images.arrays import Array, as_array
from sipts.integrations.labelled import image_rows, search_labelled


class SiptsDetector(EvasionDetector):
    """Wraps `model`, or the SIPTS that `fit` finds with `settings`, which are those of `sipts.search`.

    `batch_size` and `nb_epochs` belong to the interface, and change nothing.
    """

    defence_params = ["model", "settings"]  # noqa: RUF012  The base class declares it so.

    def __init__(self, model: Sipts | None = None, **settings: Any) -> None:
        super().__init__()
        self.model = model
        self.settings = settings

    def fit(self, x: Array, y: Array, batch_size: int = 128, nb_epochs: int = 20, **kwargs: Any) -> None:
        """Search on images labelled 0 (clean) or 1 (adversarial), plainly or one-hot. `attacks=` may name each's."""
        labels = as_array(y)
        if labels.ndim == 2 and labels.shape[1] in (1, 2):
            labels = labels[:, -1]
        self.model = search_labelled(image_rows(x), labels, **self.settings | kwargs).model

    def detect(self, x: Array, batch_size: int = 128, **kwargs: Any) -> tuple[dict[str, Any], NDArray[np.bool_]]:
        """A report, and whether each image is flagged. Raises SiptsError if one cannot be judged."""
        if self.model is None:
            raise SiptsError("This detector has no SIPTS yet: call fit, or give it one.")
        verdicts = self.model.detect(image_rows(x))
        if unjudged := next((verdict for verdict in verdicts if verdict.error), None):
            raise SiptsError(f"{unjudged.source}: {unjudged.error}")
        report = {
            "scores": np.array([verdict.score for verdict in verdicts]),
            "threshold": self.model.threshold,
            "attacks": [verdict.attack for verdict in verdicts],
        }
        return report, np.array([verdict.adversarial for verdict in verdicts])
