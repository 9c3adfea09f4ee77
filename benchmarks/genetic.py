"""Whether the genetic search earns its keep: against random search, and against the true optimum.

usage: python -m benchmarks.genetic SHARED
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import corpus
from benchmarks.tables import table
from sipts.engine.local import thread_runner
from sipts.engine.plan import make_plan
from sipts.engine.stages import JobStages
from sipts.genetic.breeders import breeder_for, paper_table
from sipts.genetic.evolution import Evolution
from sipts.images.dataset import make_dataset
from sipts.methods import METHODS
from sipts.sequences import spell
from sipts.settings import Settings

RUNS = 10
Fitness = Callable[[Iterable[str]], dict[str, dict[str, float]]]


@contextmanager
def landscape(shared: Path, data: str, attacks: list[str], settings: Settings) -> Iterator[tuple[Fitness, int]]:
    """A function that gives sequences' fitness on each attack, and remembers; and the number of channels."""
    blobs: dict[str, bytes] = {}
    sets = {name: make_dataset(corpus.read(shared, data, name).pixels, blobs) for name in ["clean", *attacks]}
    plan, method = make_plan(sets.pop("clean"), sets, settings, blobs), METHODS[settings.method]
    known: dict[str, dict[str, float]] = {}
    with thread_runner(blobs) as run:
        measure = JobStages(plan, settings, blobs, run).measurer()

        def fitness(sequences: Iterable[str]) -> dict[str, dict[str, float]]:
            wanted = set(sequences)
            for sequence, measures in measure(wanted - known.keys()):
                known[sequence] = {a: method.fitness(sequence, m, None) for a, m in zip(attacks, measures, strict=True)}
            return {sequence: known[sequence] for sequence in wanted}

        yield fitness, plan.channels


def race(fitness: Fitness, attack: str, settings: Settings, channels: int, seed: int) -> tuple[float, float, int]:
    """The best fitness that the genetic search finds, that as many distinct random sequences hold, and how many."""
    breeder, rng = breeder_for(settings, channels), Random(seed)
    evolution, seen = Evolution(breeder, [attack], settings, rng), {}
    while populations := evolution.ask():
        evolution.tell(answers := fitness(populations[attack]))
        seen |= answers
    drawn: set[str] = set()
    while len(drawn) < len(seen):
        drawn.add(breeder.sequence(breeder.random(rng)))
    genetic, random = (max(by_attack[attack] for by_attack in found.values()) for found in (seen, fitness(drawn)))
    return genetic, random, len(seen)


def paper(shared: Path) -> None:
    settings, rows = Settings.of(method="paper"), []
    everything = [spell(steps) for n in range(5) for steps in itertools.product(paper_table(settings), repeat=n)]
    for data in ("mnist", "cifar10"):
        attacks = corpus.attack_names(shared, data)
        with landscape(shared, data, attacks, settings) as (fitness, channels):
            optima = np.array([[max(found[a] for found in fitness(everything).values())] for a in attacks])
            runs = np.array([[race(fitness, a, settings, channels, seed) for seed in range(RUNS)] for a in attacks])
        genetic, random = runs[..., 0] == optima, runs[..., 1] == optima
        worst = f"{genetic.sum(1).min()} of {RUNS}"
        effort = f"{runs[..., 2].mean():.0f}, at most {runs[..., 2].max():.0f}"
        rows.append([data, f"{genetic.mean():.0%}", worst, f"{random.mean():.0%}", effort])
    table([f"optimum of {len(everything):,} found", "genetic", "on its worst attack", "random", "evaluations"], rows)


def residual(shared: Path) -> None:
    settings, rows = Settings.of(strict=True), []
    for data, attacks in [("mnist", ["jsma", "localsearch"]), ("cifar10", ["cw", "deepfool", "localsearch", "pgd"])]:
        with landscape(shared, data, attacks, settings) as (fitness, channels):
            for attack in attacks:
                genetic, random, spent = np.array([race(fitness, attack, settings, channels, s) for s in range(RUNS)]).T
                record = f"{(genetic > random).sum()}, {(genetic == random).sum()}, {(genetic < random).sum()}"
                rows.append(
                    [data, attack, f"{genetic.mean():.2f}", f"{random.mean():.2f}", record, f"{spent.mean():.0f}"]
                )
    table(["residual: mean best fitness", "attack", "genetic", "random", "wins, ties, losses", "evaluations"], rows)


if __name__ == "__main__":
    paper(Path(sys.argv[1]))
    residual(Path(sys.argv[1]))
