"""A job from its plan to its SIPTS. In memory, embedded and on a cluster, only the runner differs."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from sipts import fingerprints, sequences, tuning
from sipts.candidates import ending_of
from sipts.engine.records import Best, Evaluation, Generation, SearchResult
from sipts.engine.stages import JobStages
from sipts.errors import SiptsError
from sipts.fitness import FITNESS
from sipts.genetic.breeders import breeder_for, paper_table
from sipts.genetic.evolution import HIDDEN_ATTACKS, Evolution
from sipts.methods import METHODS
from sipts.threads import serial_blas


@serial_blas()
def run_job(
    stages: JobStages, history: Iterable[Generation] = (), record: Callable[[Generation], None] = lambda _: None
) -> SearchResult:
    """Search, assemble and test.

    `record` gets each new generation. Given those of an interrupted run as `history`, the search replays them
    without evaluating anything, and ends as that run would have.
    """
    if changed := fingerprints.difference(stages.plan.fingerprints):
        raise SiptsError(f"Since this job was submitted, {changed}; clone it to start anew.")
    plan, settings = stages.plan, stages.settings
    breeder = breeder_for(settings, plan.channels, plan.filters, plan.features)
    evolution = Evolution(breeder, stages.populations, settings, Random(settings.seed), plan.enough)
    fitness: dict[str, dict[str, float]] = {}
    seconds = 0.0
    for generation in _generations(stages, evolution, iter(history), record):
        fitness.update(_fitness(generation))
        seconds += generation.seconds

    finalists = list(_finalists(evolution, stages.populations, fitness))
    best = {attack: min(finalists, key=evolution.ranking(attack)) for attack in plan.attacks}
    fitted = stages.fit([*finalists, *_standing(stages)])
    model = stages.assemble(fitted)
    found = None if settings.drop_suspects else stages.suspects(fitted, model)
    return SearchResult(
        model=stages.tested(model),
        suspects=found.told if found else fitted.suspects,
        best={attack: Best(sequence=name, fitness=fitness[name][attack]) for attack, name in best.items()},
        finalists={member.name: member.validation for member in fitted.members},
        search_seconds=seconds,
        evaluations=len(fitness),
        image_evaluations=len(fitness) * stages.plan.search_images,
    )


def _finalists(evolution: Evolution[Any], populations: Sequence[str], tried: Iterable[str]) -> Iterator[str]:
    """For each feature set, the populations take turns to name their fittest. That for hidden attacks goes first."""
    for number, ending in enumerate(sorted(set(map(ending_of, tried)))):
        ranked = [
            evolution.best(name, tuning.FINALISTS, ending) for name in sorted(populations, key=HIDDEN_ATTACKS.__ne__)
        ]
        in_turn = dict.fromkeys(itertools.chain.from_iterable(zip(*ranked, strict=True)))
        most = tuning.OTHER_FINALISTS if number else max(tuning.MOST_FINALISTS, len(populations))
        yield from itertools.islice(in_turn, most)


def _standing(stages: JobStages) -> Iterator[str]:
    """Those that keep to the job's filters and feature sets."""
    plan, settings = stages.plan, stages.settings
    filters, features = breeder_for(settings, plan.channels, plan.filters, plan.features).parts()
    method = METHODS[settings.method]
    for candidate in map(stages.candidate, method.standing + method.standing_if_tolerant * settings.tolerant):
        if candidate.features in features and filters.issuperset(sequences.names(candidate.sequence)):
            yield candidate.name


def _generations(
    stages: JobStages, evolution: Evolution[Any], history: Iterator[Generation], record: Callable[[Generation], None]
) -> Iterator[Generation]:
    measure = stages.measurer()
    fitness = FITNESS[METHODS[stages.settings.method].fitness].fitness
    weights = _accuracy_weights(stages) if stages.settings.fitness == "accuracy" else _fixed_weights(stages)
    known: set[str] = set()
    began = time.perf_counter()
    while populations := evolution.ask():
        stages.progress("search", evolution.generation, stages.settings.generations)
        if generation := next(history, None):
            if generation.populations != populations:
                raise SiptsError("This job began with other filters or another version of sipts; start it anew.")
            began = time.perf_counter()
        else:
            evaluations = {
                name: {
                    attack: Evaluation(
                        fitness=fitness(stages.candidate(name).sequence, measures, weights[attack]), measures=measures
                    )
                    for attack, measures in by_attack.items()
                }
                for name, by_attack in measure(set().union(*populations.values()) - known)
            }
            now = time.perf_counter()
            seconds, began = now - began, now  # Storing a generation counts toward the next.
            evaluations = dict(sorted(evaluations.items()))
            generation = Generation(
                number=evolution.generation, populations=populations, evaluations=evaluations, seconds=seconds
            )
            record(generation)
        known.update(generation.evaluations)
        evolution.tell(_fitness(generation))
        yield generation
    stages.progress("search", evolution.generation, evolution.generation)


def _fitness(generation: Generation) -> dict[str, dict[str, float]]:
    return {
        s: {attack: e.fitness for attack, e in by_attack.items()} for s, by_attack in generation.evaluations.items()
    }


Weights = Mapping[str, Mapping[str, float] | None]


def _fixed_weights(stages: JobStages) -> Weights:
    chosen = stages.settings.fitness
    return dict.fromkeys(stages.populations, None if chosen == "weighted" else {chosen: 1.0})


def _accuracy_weights(stages: JobStages) -> Weights:
    """Weigh each of the paper's measures by how well the short sequence that it alone would choose detects."""
    table = paper_table(stages.settings)
    short = [sequences.spell(steps) for length in (1, 2) for steps in itertools.product(table, repeat=length)]
    measured = dict(stages.measurer()(short))
    picks = {
        (attack, name): max(short, key=lambda sequence: measured[sequence][attack][name])
        for attack in stages.plan.attacks
        for name in measured[short[0]][attack]
    }
    validation = {member.name: member.validation for member in stages.fit(picks.values()).members}
    weights: dict[str, dict[str, float]] = {attack: {} for attack in stages.plan.attacks}
    for (attack, name), sequence in picks.items():
        weights[attack][name] = validation[sequence][attack].f1
    return weights
