"""A search and its SIPTS as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sipts.integrations.labelled_arrays import Scale, image_rows, row_batches, search_labelled


class SiptsClassifier(ClassifierMixin, BaseEstimator):
    """Tells adversarial images (1) from clean ones (0). After `fit`, `model_` is the SIPTS and `result_` the search.

    The parameters are those of `sipts.search`, where None means the default; `settings` holds any others.
    `image_shape` is the shape of one image, for flattened rows that are not square and grey. `white` is the value of
    full intensity; by default `fit` settles it, and no later image changes it. `prepared` images skip the
    pipeline of the SIPTS.
    """

    def __init__(
        self,
        *,
        method: str | None = None,
        fpr: float | None = None,
        best_f1: bool | None = None,
        strict: bool | None = None,
        population: int | None = None,
        generations: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
        settings: dict[str, Any] | None = None,
        image_shape: tuple[int, ...] | None = None,
        white: int | None = None,
        prepared: bool = False,
    ) -> None:
        self.method = method
        self.fpr = fpr
        self.best_f1 = best_f1
        self.strict = strict
        self.population = population
        self.generations = generations
        self.seed = seed
        self.threads = threads
        self.settings = settings
        self.image_shape = image_shape
        self.white = white
        self.prepared = prepared

    def fit(self, X: Any, y: Any, attacks: Any = None) -> Self:
        """Run a search. `attacks` may name each row's attack, so that each gets members of its own."""
        given = {name: value for name, value in self.get_params().items() if value is not None}
        images, others = image_rows(X, given.pop("image_shape", None)), given.pop("settings", {})
        scale = Scale.of_most(given.pop("white", None), images)
        self.result_ = search_labelled(images, y, scale, attacks, **others | given)
        self.model_, self.scale_ = self.result_.model, scale
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each image's score less the threshold, so that a flagged image's is positive."""
        check_is_fitted(self)
        scale, pipeline = replace(self.scale_, named=self.white), None if self.prepared else self.model_.pipeline
        images = row_batches(image_rows(X, self.image_shape), scale, pipeline)
        return self.model_.score(images, prepared=self.prepared) - self.model_.threshold

    def predict(self, X: Any) -> NDArray[Any]:
        flagged = self.decision_function(X) > 0
        return self.classes_[flagged.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.three_d_array = True
        tags.non_deterministic = True  # Each SIPTS gets a random key for its draw.
        return tags
