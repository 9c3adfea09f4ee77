"""A job from its plan to its SIPTS. In memory, embedded and on a cluster, only the runner differs."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from random import Random
from typing import Any

from sipts import sequences
from sipts.engine.bench import Bench
from sipts.engine.records import Best, Generation, Outcome, SearchResult
from sipts.errors import SiptsError
from sipts.genetic.breeders import breeder_for, paper_table
from sipts.genetic.evolution import Evolution
from sipts.methods import METHODS
from sipts.threads import serial_blas

FINALISTS = 8
"""How many of each attack's fittest sequences, each with other filters, compete for the pool."""


@serial_blas()
def run_job(
    bench: Bench, history: Iterable[Generation] = (), record: Callable[[Generation], None] = lambda _: None
) -> SearchResult:
    """Search, assemble and test.

    `record` gets each new generation. Given those of an interrupted run as `history`, the search replays them
    without evaluating anything, and ends as that run would have.
    """
    attacks, settings = list(bench.plan.attacks), bench.settings
    evolution = Evolution(breeder_for(settings, bench.plan.channels), attacks, settings, Random(settings.seed))
    fitness: dict[str, dict[str, float]] = {}
    seconds = 0.0
    for generation in _generations(bench, evolution, iter(history), record):
        fitness.update(_fitness(generation))
        seconds += generation.seconds

    ranked = {attack: evolution.best(attack, FINALISTS) for attack in attacks}
    study = bench.study(sequence for attack in attacks for sequence in ranked[attack])
    return SearchResult(
        model=bench.tested(bench.assemble(study)),
        best={attack: Best(sequence=best, fitness=fitness[best][attack]) for attack, (best, *_) in ranked.items()},
        finalists={member.sequence: member.validation for member in study.members},
        search_seconds=seconds,
        evaluations=len(fitness),
        image_evaluations=len(fitness) * bench.plan.search_images,
    )


def _generations(
    bench: Bench, evolution: Evolution[Any], history: Iterator[Generation], record: Callable[[Generation], None]
) -> Iterator[Generation]:
    attacks, method, measure = list(bench.plan.attacks), METHODS[bench.settings.method], bench.measurer()
    weights = _accuracy_weights(bench) if bench.settings.fitness == "accuracy" else _fixed_weights(bench)
    known: set[str] = set()
    began = time.perf_counter()
    while populations := evolution.ask():
        bench.progress("search", evolution.generation, bench.settings.generations)
        if generation := next(history, None):
            if generation.populations != populations:
                raise SiptsError("This job began with other filters or another version of sipts; start it anew.")
            began = time.perf_counter()
        else:
            outcomes = {
                sequence: {
                    attack: Outcome(fitness=method.fitness(sequence, measures, weights[attack]), measures=measures)
                    for attack, measures in zip(attacks, by_attack, strict=True)
                }
                for sequence, by_attack in measure(set().union(*populations.values()) - known)
            }
            now = time.perf_counter()
            seconds, began = now - began, now  # Storing a generation counts toward the next.
            outcomes = dict(sorted(outcomes.items()))
            generation = Generation(
                number=evolution.generation, populations=populations, outcomes=outcomes, seconds=seconds
            )
            record(generation)
        known.update(generation.outcomes)
        evolution.tell(_fitness(generation))
        yield generation
    bench.progress("search", evolution.generation, evolution.generation)


def _fitness(generation: Generation) -> dict[str, dict[str, float]]:
    return {s: {attack: o.fitness for attack, o in by_attack.items()} for s, by_attack in generation.outcomes.items()}


Weights = Mapping[str, Mapping[str, float] | None]


def _fixed_weights(bench: Bench) -> Weights:
    chosen = bench.settings.fitness
    return dict.fromkeys(bench.plan.attacks, None if chosen == "weighted" else {chosen: 1.0})


def _accuracy_weights(bench: Bench) -> Weights:
    """Weigh each of the paper's measures by how well the short sequence that it alone would choose detects."""
    table = paper_table(bench.settings)
    short = [sequences.spell(steps) for length in (1, 2) for steps in itertools.product(table, repeat=length)]
    measured = dict(bench.measurer()(short))
    picks = {
        (attack, name): max(short, key=lambda sequence: measured[sequence][a][name])
        for a, attack in enumerate(bench.plan.attacks)
        for name in measured[short[0]][a]
    }
    validation = {member.sequence: member.validation for member in bench.study(picks.values()).members}
    weights: dict[str, dict[str, float]] = {attack: {} for attack in bench.plan.attacks}
    for (attack, name), sequence in picks.items():
        weights[attack][name] = validation[sequence][attack].f1
    return weights
