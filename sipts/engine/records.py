"""What a job leaves behind."""

from typing import Literal

from sipts import sequences
from sipts.assembly.suspect_clean_images import Suspects
from sipts.detector.members import Validation
from sipts.detector.model import Sipts
from sipts.detector.records import Report
from sipts.frozen import Frozen


class Evaluation(Frozen):
    """How one candidate does on one attack."""

    fitness: float
    measures: dict[str, float]


class Generation(Frozen):
    number: int
    populations: dict[str, list[str]]
    """By attack. An attack whose search has converged has none."""
    evaluations: dict[str, dict[str, Evaluation]]
    """By candidate and attack, for those that are new in this generation."""
    seconds: float


class Best(Frozen):
    sequence: str
    fitness: float


class SearchResult(Frozen):
    version: Literal[2] = 2
    """Of its stored form. Version 1 did not say, and has no field that this one lacks."""
    model: Sipts
    best: dict[str, Best]
    """Each attack's fittest sequence."""
    finalists: dict[str, dict[str, Validation]]
    """By sequence and attack: the out-of-fold figures of all that competed for the pool, the fittest included."""
    search_seconds: float
    evaluations: int
    image_evaluations: int
    suspects: Suspects | None = None

    @property
    def report(self) -> Report:
        """The SIPTS's figures on the test part."""
        assert self.model.test
        return self.model.test

    def as_json(self) -> dict[str, object]:
        model, report = self.model, self.report
        attacks = {
            attack: {
                "sequence": sequences.names(best.sequence),
                "steps": best.sequence,
                "fitness": best.fitness,
                "validation": {name: figures.model_dump() for name, figures in self.finalists[best.sequence].items()},
                "test": report.attacks[attack].model_dump(),
            }
            for attack, best in self.best.items()
        }
        return {
            **self.model_dump(include={"search_seconds", "evaluations", "image_evaluations"}),
            "attacks": attacks,
            "better_than_chance": report.better_than_chance,
            **report.model_dump(exclude={"attacks"}),
            **model.model_dump(include={"threshold", "covering_sets", "families"}),
            "uncovered": model.uncovered,
            "suspects": self.suspects and self.suspects.model_dump(),
            "members": [member.name for member in model.members],
            "drawn_sets": len(model.sets),
            "budget_shortfall": model.budget.shortfall,
        }
