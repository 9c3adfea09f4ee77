"""What a SIPTS says about itself: where it came from, and how it did."""

from pydantic import Field

from sipts.errors import SiptsError
from sipts.frozen import Frozen
from sipts.metrics import Interval
from sipts.settings import Settings

LONGEST_NOTE = 500


class Figures(Frozen):
    """How one attack fares against the clean images. F1 and precision are for balanced classes; intervals are 95%."""

    f1: float
    precision: float
    recall: float
    fpr: float
    auc: float
    recall_interval: Interval
    fpr_interval: Interval
    images: int
    better_than_chance: bool
    recall_at: dict[str, float] = Field(default_factory=dict)
    """The recall at other false-positive rates, such as "5%", as far as there are clean images to measure them."""


class ProcessedFigures(Frozen):
    """What one kind of processing does, to copies of some of the images. It may also have undone some attacks."""

    fpr: float
    fpr_interval: Interval
    clean_images: int
    recall: dict[str, float]
    images: dict[str, int]
    """By attack, as `recall` is."""


class CleanFigures(Frozen):
    images: int
    fpr: float
    fpr_interval: Interval


class Report(Frozen):
    """A SIPTS's figures, averaged over the sets that it can draw."""

    attacks: dict[str, Figures]
    clean_images: int
    fpr: float
    fpr_interval: Interval
    clean_paths: dict[str, CleanFigures] = Field(default_factory=dict)
    """Each one apart, if the clean images were given as several."""
    mean_recall: float | None
    """None if no attack was measured, as are the next two."""
    worst_set_recall: float | None
    best_set_recall: float | None
    confusion: dict[str, dict[str, float]]
    """For each true attack, the share of its caught images that is given each name."""
    processing: dict[str, ProcessedFigures] = Field(default_factory=dict)
    fitted_images_left_out: int = 0

    @property
    def better_than_chance(self) -> bool:
        return any(figures.better_than_chance for figures in self.attacks.values())


class Budget(Frozen):
    """How the threshold was set."""

    fpr: float | None
    """The false-positive budget that was asked for, or None for the best F1."""
    clean_images: int
    """How many clean images set it."""
    processing: tuple[str, ...]
    """The kinds of processing that have a budget too."""
    dropped: int = 0
    """How many more were left out, because they looked attacked."""

    @property
    def shortfall(self) -> str | None:
        """What to tell the user if there were too few clean images to back the budget."""
        if self.fpr is None or (self.clean_images + 1) * self.fpr >= 1:
            return None
        return (
            f"{self.clean_images} clean images support a false-positive rate of {1 / (self.clean_images + 1):.2%}, "
            f"not {self.fpr:.2%}. That takes at least {round(1 / self.fpr)} beyond the test part."
        )


class Lineage(Frozen):
    code_version: str
    created: str
    settings: Settings
    clean: str
    """A dataset's digest, as are the values of `attacks`."""
    attacks: dict[str, str]
    jobs: tuple[int, ...] = ()
    recalibrated_on: str | None = None
    note: str | None = None
    """What its maker said of it."""
    tuning: dict[str, float] = Field(default_factory=dict)
    """The constants of `sipts.tuning`."""


def checked_note(note: str) -> str:
    if not (note.isprintable() and len(note) <= LONGEST_NOTE):
        raise SiptsError(f"A note must be one line of at most {LONGEST_NOTE} characters.")
    return note
