"""A job's settings, defined once. The command line's options, the form and the stored JSON derive from this.

Importing this loads no kernels, so that `--help` answers at once.
"""

from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sipts.errors import SiptsError
from sipts.frozen import Frozen, first_problem
from sipts.methods import DEFAULT_METHOD, METHODS, MethodName
from sipts.pipeline import Pipeline

Measure = Literal["average", "euclidean", "cross_entropy", "density", "loss", "lbp"]


class Settings(Frozen):
    """Build one with `Settings.of(...)`, which fills in the method's defaults and gives one-line errors."""

    method: MethodName = Field(DEFAULT_METHOD, description="The stronger default, or the published method.")
    fpr: float = Field(0.01, ge=0.0001, le=0.5, description="The share of clean images that may be flagged.")
    best_f1: bool = Field(False, description="Set the threshold for the best F1, with no false-positive budget.")
    strict: bool = Field(
        False, description="Fit only on the clean images as given, so that JPEG or a resize may be flagged."
    )
    pipeline: Pipeline | None = Field(None, description="What happens to a file before the classifier sees it.")
    drop_suspects: bool = Field(False, description="Leave out clean images that look attacked, if they cost recall.")
    population: int = Field(ge=4, le=5000, description="Sequences in a generation, for each attack.")
    generations: int = Field(ge=1, le=1000, description="The most generations to run.")
    patience: int = Field(ge=1, le=1000, description="Stop after this many generations without a gain.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds the search. One seed gives one result.")
    split_seed: int = Field(0, ge=0, lt=2**63, description="Seeds the split into training and test images.")
    length: int = Field(4, ge=1, le=8, description="The most filters in a sequence.")
    filters: tuple[str, ...] = Field((), max_length=64, description="Search only these filters.")
    features: tuple[str, ...] = Field((), max_length=64, description="Search only these feature sets.")
    processing: tuple[str, ...] = Field((), max_length=64, description="Tolerate only these kinds of processing.")
    copies: int | None = Field(None, ge=1, le=1000, description="Training copies of each image. Fewer are quicker.")
    start_with: tuple[str, ...] = Field((), max_length=5000, description="Sequences for the first generation.")
    shard_size: int | None = Field(None, ge=1, description="Images in a task. It changes no result.")
    encoding: int = Field(3, ge=2, le=3, description="Paper method: bits in a gene, for three filters or seven.")
    fitness: Literal["weighted", "accuracy", Measure] = Field(
        "weighted", description="Paper method: how the measures are weighted, or one measure alone."
    )
    rule: Literal["auto", "range", "nearest", "knn"] = Field(
        "auto", description="Paper method: the decision rule; auto chooses it out of fold."
    )
    mutation: float = Field(0.05, gt=0, le=0.5, description="Paper method: the chance that a bit flips.")

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Settings from a user's values, where None means the default."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise SiptsError(first_problem(error)) from error

    @property
    def tolerant(self) -> bool:
        """Whether processed copies join the clean images."""
        return METHODS[self.method].tolerant and not self.strict

    @classmethod
    def names_for(cls, method: MethodName) -> list[str]:
        """The settings that mean something to a method."""
        foreign = {name for other in METHODS if other != method for name in METHODS[other].own_settings}
        return [name for name in cls.model_fields if name not in foreign]

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        known = next((name for name in METHODS if name == values.get("method")), DEFAULT_METHOD)
        # A pipeline's own fields may stand beside the settings, as they do among the command line's options.
        steps = {name: values[name] for name in Pipeline.model_fields if name in values}
        rest = {name: value for name, value in values.items() if name not in steps}
        if steps:
            rest["pipeline"] = dict(rest.get("pipeline") or {}) | steps
        return METHODS[known].defaults | rest

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for owner, method in METHODS.items():
            for name in method.own_settings if owner != self.method else ():
                if getattr(self, name) != Settings.model_fields[name].default:
                    raise ValueError(f"{name} applies only to the {owner} method")
        if len(self.start_with) > self.population:
            raise ValueError(f"start_with lists more sequences than the population of {self.population} holds")
        return self
