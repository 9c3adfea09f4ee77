"""Whether the genetic search earns its keep: against random search, the true optimum and single filters.

usage: python -m benchmarks.genetic SHARED [PART...]    parts: paper residual recall
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import corpus
from benchmarks.fitted import fit, fitted
from benchmarks.tables import table
from sipts.detector.model import Sipts
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.fitness import FITNESS
from sipts.genetic.breeders import breeder_for, paper_table
from sipts.genetic.evolution import Breeder, Evolution
from sipts.images.dataset import make_dataset
from sipts.methods import METHODS
from sipts.sequences import spell
from sipts.settings import Settings

RUNS = 10
Fitness = Callable[[Iterable[str]], dict[str, dict[str, float]]]


@contextmanager
def landscape(shared: Path, data: str, attacks: list[str], settings: Settings) -> Iterator[tuple[Fitness, Breeder]]:
    """A function that gives sequences' fitness on each attack, and remembers; and the breeder."""
    blobs: dict[str, bytes] = {}
    sets = {name: make_dataset(corpus.read(shared, data, name).pixels, blobs) for name in ["clean", *attacks]}
    plan = make_plan(sets.pop("clean"), sets, settings, blobs)
    of_measures = FITNESS[METHODS[settings.method].fitness].fitness
    known: dict[str, dict[str, float]] = {}
    with thread_runner(blobs) as run:
        stages = JobStages(plan, settings, blobs, run)
        measure = stages.measurer()

        def fitness(sequences: Iterable[str]) -> dict[str, dict[str, float]]:
            wanted = set(sequences)
            for sequence, measures in measure(wanted - known.keys()):
                known[sequence] = {
                    a: of_measures(stages.candidate(sequence).sequence, measures[a], None) for a in attacks
                }
            return {sequence: known[sequence] for sequence in wanted}

        yield fitness, breeder_for(settings, plan.channels, plan.filters, plan.features)


def race(fitness: Fitness, attack: str, settings: Settings, breeder: Breeder, seed: int) -> tuple[float, float, int]:
    """The best fitness that the genetic search finds, that as many distinct random sequences hold, and how many."""
    rng = Random(seed)
    evolution, seen = Evolution(breeder, [attack], settings, rng), {}
    while populations := evolution.ask():
        evolution.tell(answers := fitness(populations[attack]))
        seen |= answers
    drawn: set[str] = set()
    while len(drawn) < len(seen):
        drawn.add(breeder.name(breeder.random(rng)))
    genetic, random = (max(by_attack[attack] for by_attack in found.values()) for found in (seen, fitness(drawn)))
    return genetic, random, len(seen)


def paper(shared: Path) -> None:
    settings, rows = Settings.of(method="paper"), []
    everything = [spell(steps) for n in range(5) for steps in itertools.product(paper_table(settings), repeat=n)]
    for data in ("mnist", "cifar10"):
        attacks = corpus.attack_names(shared, data)
        with landscape(shared, data, attacks, settings) as (fitness, breeder):
            optima = np.array([[max(found[a] for found in fitness(everything).values())] for a in attacks])
            runs = np.array([[race(fitness, a, settings, breeder, seed) for seed in range(RUNS)] for a in attacks])
        genetic, random = runs[..., 0] == optima, runs[..., 1] == optima
        worst = f"{genetic.sum(1).min()} of {RUNS}"
        effort = f"{runs[..., 2].mean():.0f}, at most {runs[..., 2].max():.0f}"
        rows.append([data, f"{genetic.mean():.0%}", worst, f"{random.mean():.0%}", effort])
    table([f"optimum of {len(everything):,} found", "genetic", "on its worst attack", "random", "evaluations"], rows)


def residual(shared: Path) -> None:
    settings, rows = Settings.of(strict=True), []
    for data, attacks in [("mnist", ["jsma", "localsearch"]), ("cifar10", ["cw", "deepfool", "localsearch", "pgd"])]:
        with landscape(shared, data, attacks, settings) as (fitness, breeder):
            for attack in attacks:
                genetic, random, spent = np.array([race(fitness, attack, settings, breeder, s) for s in range(RUNS)]).T
                record = f"{(genetic > random).sum()}, {(genetic == random).sum()}, {(genetic < random).sum()}"
                rows.append(
                    [data, attack, f"{genetic.mean():.2f}", f"{random.mean():.2f}", record, f"{spent.mean():.0f}"]
                )
    table(["residual: mean best fitness", "attack", "genetic", "random", "wins, ties, losses", "evaluations"], rows)


def recall(shared: Path) -> None:
    """The default SIPTS for nine CIFAR-10 attacks, against one whose members are single filters."""
    attacks, folds = corpus.attack_names(shared, "cifar10"), range(corpus.OUTER_FOLDS)
    searches = {
        "the default search": [fitted(shared, "cifar10", attacks, fold) for fold in folds],
        "single filters": [fit(shared, "cifar10", attacks, fold, length=1, generations=1) for fold in folds],
    }

    def flagged(models: list[Sipts], name: str) -> float:
        images = corpus.read(shared, "cifar10", name)
        return np.concatenate([model.predict(images.test(fold)) for fold, model in enumerate(models)]).mean()

    rows = [
        [title, f"{np.mean([flagged(models, a) for a in attacks]):.3f}", f"{flagged(models, 'clean'):.1%}"]
        for title, models in searches.items()
    ]
    table(["members from", "recall", "false positives"], rows)


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (paper, residual, recall)}
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
