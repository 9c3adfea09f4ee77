"""What a rule is, and what it is fitted on."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny

from sipts.differentiable import Tensor
from sipts.features import Features, FeatureSet, Layout
from sipts.frozen import Frozen
from sipts.image_roles import ImageRoles, Mask
from sipts.metrics import Scores
from sipts.registry import Registry
from sipts.settings import Settings


@dataclass(frozen=True)
class Training:
    images: ImageRoles
    features: Features
    layout: Layout
    settings: Settings

    def only(self, keep: Mask) -> "Training":
        return replace(self, images=self.images.only(keep), features=self.features.only(keep))


class Rule(Frozen):
    """Its fields are what the SIPTS file holds: every number that `score` uses."""

    kind: str

    @classmethod
    def fit(cls, training: Training) -> Self:
        raise NotImplementedError

    def score(self, features: Features) -> Scores:
        """Log odds by image and attack. An image's must not depend on the others."""
        raise NotImplementedError

    def statement(self, features: Tensor) -> Tensor:
        """The same as `score`, from a tensor of features by image, region and feature. See `sipts.differentiable`.

        Without one, the red team has no gradient for members that use this rule.
        """
        raise NotImplementedError

    @classmethod
    def has_statement(cls) -> bool:
        return cls.statement is not Rule.statement

    @classmethod
    def fit_and_validate(cls, training: Training) -> tuple[Self, Scores]:
        """The rule, and each image's scores under one fitted without its fold. Override it to share their work."""
        scores = np.empty((len(training.features), len(training.images.attacks)))
        for held in training.images.by_fold():
            scores[held] = cls.fit(training.only(~held)).score(training.features.only(held))
        return cls.fit(training), scores

    @classmethod
    def check_features(cls, features: FeatureSet) -> None:
        """Raise SiptsError if it cannot judge these."""

    def fits(self, features: int, attacks: int) -> bool:
        """Whether its numbers suit so many of each. One that passes them to a kernel must look."""
        return True


RULES: Registry[type[Rule]] = Registry("rule", "sipts.rules")
R = TypeVar("R", bound=Rule)


def decision_rule(rule: type[R]) -> type[R]:
    """Register a subclass of Rule under the default of its `kind`."""
    RULES.add(rule.model_fields["kind"].default, rule)
    return rule


def _of_its_kind(rule: Any) -> Any:
    return RULES[str(rule.get("kind"))].model_validate(rule) if isinstance(rule, dict) else rule


AnyRule = Annotated[SerializeAsAny[Rule], BeforeValidator(_of_its_kind)]
