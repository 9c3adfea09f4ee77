"""One search of all a data set's attacks, and the many questions that the paper's tables ask of it."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import corpus
from sipts import metrics, sequences
from sipts.assembly.fitting import FittedCandidates
from sipts.assembly.thresholds import for_best_f1
from sipts.engine.job import run_job
from sipts.engine.local import thread_runner
from sipts.engine.planning import make_plan
from sipts.engine.records import Generation, SearchResult
from sipts.engine.stages import JobStages, Measures
from sipts.features import FEATURE_SETS
from sipts.fitness import FITNESS
from sipts.genetic.breeders import breeder_for
from sipts.genetic.evolution import Evolution
from sipts.images.dataset import make_dataset
from sipts.images.split import FOLDS, TEST, split
from sipts.kernels import to_planes
from sipts.methods import METHODS
from sipts.settings import Settings

Detector = Callable[[np.ndarray], np.ndarray]
"""Says which of N×H×W×C images it flags."""


@dataclass(frozen=True)
class Job:
    sets: dict[str, corpus.Labelled]
    parts: dict[str, np.ndarray]
    stages: JobStages
    result: SearchResult
    fitted: FittedCandidates
    """The SIPTS's members, each attack's fittest sequence, and any others that were asked for."""
    fitness: dict[str, dict[str, float]]

    @classmethod
    def run(cls, shared: Path, data: str, settings: Settings, others: Iterable[str], stack: ExitStack) -> "Job":
        sets = {name: corpus.read(shared, data, name) for name in ["clean", *corpus.laboratory_attacks(shared, data)]}
        blobs: dict[str, bytes] = {}
        datasets = {name: make_dataset(images.pixels, blobs) for name, images in sets.items()}
        parts = dict(zip(sets, split(list(datasets.values()), blobs, settings.split_seed), strict=True))
        plan = make_plan(datasets.pop("clean"), datasets, settings, blobs)
        stages = JobStages(plan, settings, blobs, stack.enter_context(thread_runner(blobs)))
        history: list[Generation] = []
        result = run_job(stages, record=history.append)
        fitness = {
            sequence: {attack: found.fitness for attack, found in by_attack.items()}
            for generation in history
            for sequence, by_attack in generation.evaluations.items()
        }
        wanted = [*(member.name for member in result.model.members), *(best.sequence for best in result.best.values())]
        return cls(sets, parts, stages, result, stages.fit([*wanted, *others]), fitness)

    def train(self, name: str) -> np.ndarray:
        return self.sets[name].pixels[self.parts[name] < FOLDS]

    def test(self, name: str) -> np.ndarray:
        return self.sets[name].pixels[self.parts[name] == TEST]

    def f1(self, detector: Detector, attacked: np.ndarray) -> float:
        return metrics.balanced_f1(detector(attacked).mean(), detector(self.test("clean")).mean())

    def detector(self, attack: str, sequence: str | None = None) -> Detector:
        """One sequence, by default the fittest, with its rule for this attack and the best out-of-fold threshold."""
        fitted, candidate = self.fitted, self.stages.candidate(sequence or self.result.best[attack].sequence)
        m, a = [member.name for member in fitted.members].index(candidate.name), fitted.attacks.index(attack)
        scores, features = fitted.logits[m, a][None], FEATURE_SETS[candidate.features]
        threshold = for_best_f1(scores[:, fitted.images.clean], [scores[:, fitted.images.as_given(attack)]])

        def flags(pixels: np.ndarray) -> np.ndarray:
            images = features.view(to_planes(pixels))
            filtered = sequences.apply(sequences.parse(candidate.sequence), images)
            return fitted.members[m].logits(features.of(images, filtered))[a] > threshold

        return flags

    def endings(self, attack: str, repeats: int) -> Counter[str]:
        """The sequences on which separate searches for this attack end. They share what has been measured."""
        plan, settings, ends = self.stages.plan, self.stages.settings, Counter[str]()
        breeder = breeder_for(settings, plan.channels, plan.filters, plan.features)
        for seed in range(1, repeats + 1):
            evolution = Evolution(breeder, [attack], settings, Random(seed))
            while population := evolution.ask().get(attack):
                self._measure(set(population) - self.fitness.keys())
                evolution.tell({sequence: self.fitness[sequence] for sequence in population})
            ends.update(evolution.best(attack, 1))
        return ends

    def _measure(self, new: set[str]) -> None:
        fitness = FITNESS[METHODS[self.stages.settings.method].fitness].fitness
        for sequence, by_attack in self._measurer(new):
            self.fitness[sequence] = {attack: fitness(sequence, found, None) for attack, found in by_attack.items()}

    @functools.cached_property
    def _measurer(self) -> Callable[[Iterable[str]], Iterable[tuple[str, Measures]]]:
        return self.stages.measurer()
