"""The default SIPTS against attackers who know it, and whether the random draw and hardening help.

usage: python -m benchmarks.robustness SHARED [DATA...]    data: cifar10 (the default), mnist

The SIPTS is fitted on all nine attacks in two outer folds. The third sets the thresholds and is attacked.
"""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

import sipts
from benchmarks import corpus
from benchmarks.tables import table
from benchmarks.victims import as_zip, victim
from sipts.images.read import Source
from sipts.redteam.assess import assess
from sipts.redteam.attackers import ATTACKERS, POOL, Attacker, one_member
from sipts.redteam.gradient_descent import ROUND
from sipts.redteam.report import RobustnessReport
from sipts.redteam.retries import RETRIES

BUDGETS = {"cifar10": (1, 2, 4, 8), "mnist": (16, 32, 64, 128)}
IMAGES, STEPS = 48, 2 * ROUND
HARDENING_ROUNDS, HARDENING_IMAGES = 2, 200
FOLD = 0

UNAWARE = Attacker("unaware", one_member, lambda directions: directions.fool.sign())
"""Plain PGD on the classifier. The share that it fools is what an attacker gets when there is no detector."""


@dataclass(frozen=True)
class Arena:
    """One data set's classifier and images."""

    shared: Path
    data: str
    classifier: torch.nn.Module
    seen: Path
    unseen: Path

    @classmethod
    def of(cls, shared: Path, data: str, scratch: Path) -> "Arena":
        clean = corpus.read(shared, data, "clean")
        seen, unseen = (
            as_zip(scratch / f"{name}.zip", clean.pixels[part], clean.classes[part])
            for name, part in (("seen", clean.folds != FOLD), ("unseen", clean.folds == FOLD))
        )
        return cls(shared, data, victim(shared, data), seen, unseen)

    @property
    def attacks(self) -> dict[str, corpus.Labelled]:
        return {name: corpus.read(self.shared, self.data, name) for name in corpus.attack_names(self.shared, self.data)}

    def search(self, evasive: Mapping[str, Source]) -> sipts.Sipts:
        known = {name: images.train(FOLD) for name, images in self.attacks.items()}
        return sipts.search(self.seen, {**known, **evasive}).model.changed(key="0" * 64)

    def attack(self, model: sipts.Sipts, attackers: Sequence[Attacker], out: Path | None = None) -> RobustnessReport:
        effort = {"limit": IMAGES, "steps": STEPS, "budgets": BUDGETS[self.data]}
        return assess(model, self.classifier, self.unseen, attackers=attackers, out=out, **effort)

    def examples(self, model: sipts.Sipts, out: Path, seed: int) -> Path:
        """Evasive versions of training images, from a short attack."""
        effort = {"limit": HARDENING_IMAGES, "steps": ROUND, "budgets": BUDGETS[self.data][1:3]}
        assess(model, self.classifier, self.seen, attackers=[POOL], out=out, seed=seed, **effort)
        return out


def show_attackers(data: str, report: RobustnessReport) -> None:
    flagged = report.levels[0].fpr
    print(f"{report.images} images attacked. The SIPTS flags {flagged:.1%} of {report.clean_images} clean ones.\n")
    table(
        [f"{data}: budget", "no detector", *report.attackers],
        [
            [f"{b}/255", f"{report.best.fooled[b]:.0%}", *(r.at(b) for r in report.attackers.values())]
            for b in report.budgets
        ],
    )
    table(
        [f"{data}: false positives", "budget", "first try", *(f"+{count}" for count in RETRIES[1:])],
        [
            [level.name, f"{b}/255", *(report.best.at(b, level.name, count) for count in RETRIES)]
            for level in report.levels[1:]
            for b in report.budgets
        ],
    )


def defence_row(name: str, report: RobustnessReport) -> list[object]:
    """At 1% false positives, which puts every defence on the same footing."""
    result = report.attackers[POOL.name]
    rms = f"{result.median_rms:.2f}" if result.median_rms else "–"
    return [name, *(result.at(b, "1%") for b in report.budgets), rms]


def run(arena: Arena, scratch: Path) -> None:
    model, through = arena.search({}), scratch / "through.zip"
    report = arena.attack(model, [UNAWARE, *ATTACKERS], through)
    show_attackers(arena.data, report)

    member = sipts.recalibrate(one_member(model), arena.unseen)
    defences = [
        defence_row("one known member", arena.attack(member, [POOL])),
        defence_row(f"random draw of {len(model.sets)} sets", report),
    ]
    evasive: dict[str, Path] = {}
    costs = []
    for number in range(HARDENING_ROUNDS + 1):
        caught = "–"
        if number:
            evasive[f"evasive{number}"] = arena.examples(model, scratch / f"evasive{number}.zip", number)
            model = arena.search(evasive)
            caught = f"{model.predict(through).mean():.0%}"
            defences.append(defence_row(f"hardened, round {number}", arena.attack(model, [POOL], through)))
        known = sipts.evaluate(model, arena.unseen, {name: x.test(FOLD) for name, x in arena.attacks.items()})
        costs.append([number, caught, f"{known.mean_recall:.3f}", f"{known.fpr:.1%}"])
    table([f"{arena.data}: defence", *(f"{b}/255" for b in report.budgets), "median rms"], defences)
    table(
        [f"{arena.data}: round", "earlier evasive images caught", "recall on the nine attacks", "false positives"],
        costs,
    )


if __name__ == "__main__":
    for dataset in sys.argv[2:] or ["cifar10"]:
        with tempfile.TemporaryDirectory() as folder:
            run(Arena.of(Path(sys.argv[1]), dataset, Path(folder)), Path(folder))
