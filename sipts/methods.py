"""A method is a choice of parts, by name, and the settings that suit them. Importing this loads no kernels."""

from dataclasses import dataclass
from typing import Literal

MethodName = Literal["residual", "paper"]


@dataclass(frozen=True)
class Method:
    features: tuple[str, ...]
    """The feature sets that a search chooses among. A candidate that names none has the first."""
    standing: tuple[str, ...]
    """Candidates that are always finalists, since fitness does not show what they are good for."""
    standing_if_tolerant: tuple[str, ...]
    fitness: str
    genome: str
    tolerant: bool
    """Whether it can be fitted on copies of the images, and so to let harmless processing pass."""
    defaults: dict[str, int]
    own_settings: tuple[str, ...]
    """Those that mean nothing to any other method."""


METHODS: dict[MethodName, Method] = {
    "residual": Method(
        features=("texture", "colour_bands"),
        standing=("blank | colour_bands", "blank | colour_bands | worst_region"),
        standing_if_tolerant=("blank | colour_bands | unencoded_network",),
        fitness="separation",
        genome="steps",
        tolerant=True,
        defaults={"population": 24, "generations": 16, "patience": 4},
        own_settings=("features", "processing", "copies"),
    ),
    "paper": Method(
        features=("histogram",),
        standing=(),
        standing_if_tolerant=(),
        fitness="histogram_distances",
        genome="bits",
        tolerant=False,
        defaults={"population": 36, "generations": 30, "patience": 30},
        own_settings=("encoding", "fitness", "rule", "mutation"),
    ),
}
DEFAULT_METHOD: MethodName = "residual"
