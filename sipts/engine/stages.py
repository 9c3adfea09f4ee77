"""The stages of a job: measuring fitness, fitting, assembling and testing. Each fans its tasks out through a runner."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from sipts.assembly.assemble import assemble, report_on
from sipts.assembly.fitting import FittedCandidates, fit_member
from sipts.assembly.selection import PoolChoices
from sipts.candidates import Candidate, parse_candidate
from sipts.detector.members import Logits, Member, MemberScores
from sipts.detector.model import Sipts
from sipts.detector.report import VerdictCounts, quantiles
from sipts.engine.plan import Plan
from sipts.engine.shards import pieces
from sipts.engine.suspect_clean_images import FoundSuspects, find_suspects
from sipts.engine.tasks import FEATURES, Result, Runner, Task
from sipts.features import FEATURE_SETS, Features, Layout
from sipts.fitness import FITNESS
from sipts.genetic.evolution import HIDDEN_ATTACKS
from sipts.images.chunks import Blobs
from sipts.methods import METHODS
from sipts.rules import Training
from sipts.settings import Settings
from sipts.threads import as_finished, cores, serial_blas

TOGETHER = 32
"""How many candidates go through the shards together. A worker reuses a loaded shard for each of them, and only
their results are held."""

Progress = Callable[[str, int, int], None]
"""Told the stage ("search", "fit" or "test"), and how many of its steps are done, of at most how many."""

Measures = dict[str, dict[str, float]]
"""For each population."""

Input = tuple[str, str]
"""A sequence and a feature set. Candidates that differ only in their rule share one."""

T = TypeVar("T")


def _quiet(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class JobStages:
    plan: Plan
    settings: Settings
    blobs: Blobs
    run: Runner
    progress: Progress = _quiet

    def candidate(self, text: str) -> Candidate:
        return parse_candidate(text, self.settings.method)

    @property
    def populations(self) -> list[str]:
        """What the search breeds for: each attack, and what encoding hides of them all."""
        return [*self.plan.attacks, *([HIDDEN_ATTACKS] if self._searched(attacked=True, processed=True) else ())]

    def _searched(self, attacked: bool, processed: bool) -> list[int]:
        """The numbers of such groups among the images on which fitness is measured."""
        groups, numbers = self.plan.groups, sorted({n for within in self._groups_in.values() for n in within})
        return [
            n for n in numbers if (bool(groups[n].attack), bool(groups[n].roles[0].processing)) == (attacked, processed)
        ]

    @functools.cached_property
    def _groups_in(self) -> dict[str, list[int]]:
        return {shard: list(dict.fromkeys(p.group for p in pieces(self.blobs, [shard]))) for shard in self.plan.search}

    def measurer(self) -> Callable[[Iterable[str]], Iterator[tuple[str, Measures]]]:
        """A function that yields each of some candidates, in any order, with its measures."""
        plan, fitness = self.plan, METHODS[self.settings.method].fitness
        clean, copies, attacked, encoded = (
            self._searched(*which) for which in itertools.product([False, True], repeat=2)
        )

        def measures_of(total: Result, layout: Layout) -> Measures:
            measures = FITNESS[fitness].measure(layout, list(total[clean + copies]), list(total[attacked]))
            if encoded:
                measures += FITNESS[fitness].measure(layout, list(total[copies]), [total[encoded].sum(0)])
            return dict(zip(self.populations, measures, strict=True))

        def measure(names: Iterable[str]) -> Iterator[tuple[str, Measures]]:
            sharing = _by_input(map(self.candidate, sorted(names)))
            sums: dict[Input, Result] = {}
            arrived: Counter[Input] = Counter()
            for task, statistics in self.run(_tasks(fitness, list(sharing), plan.search)):
                key = task.sequence, task.features
                if key not in sums:
                    sums[key] = np.zeros((max(attacked + copies + encoded) + 1, *statistics.shape[1:]), np.int64)
                for number, part in zip(self._groups_in[task.shard], statistics, strict=True):
                    sums[key][number] += part
                arrived[key] += 1
                if arrived[key] == len(plan.search):
                    measures = measures_of(sums.pop(key), FEATURE_SETS[task.features].layout(plan.channels))
                    yield from ((candidate.name, measures) for candidate in sharing[key])

        return measure

    def fit(self, candidates: Iterable[str]) -> FittedCandidates:
        """Fit these on the training sample, without the clean images that look attacked if the settings say so."""
        wanted = sorted(set(map(self.candidate, candidates)))
        fitted = self._fit(wanted, ())
        if self.settings.drop_suspects and (found := self.suspects(fitted, self.assemble(fitted))):
            return replace(self._fit(wanted, found.positions), suspects=found.told.model_copy(update={"dropped": True}))
        return fitted

    def _fit(self, wanted: Sequence[Candidate], dropped: tuple[int, ...]) -> FittedCandidates:
        images, sharing = self.plan.roles(self.blobs, self.plan.sample), _by_input(wanted)
        kept = ~(images.having(attack=None) & np.isin(images.positions, dropped))

        @serial_blas()
        def fit(work: tuple[Candidate, list[Features]]) -> tuple[Member, MemberScores]:
            layout = FEATURE_SETS[work[0].features].layout(self.plan.channels)
            training = Training(images, Features.joined(work[1]), layout, self.settings)
            return fit_member(work[0], training.only(kept) if dropped else training)

        gathered = self._gather(list(sharing), self.plan.sample, lambda _, features: features, "fit")
        work = ((candidate, parts) for key, parts in gathered for candidate in sharing[key])
        with ThreadPoolExecutor(cores(), "sipts-fit") as pool:
            fitted = {candidate: result for (candidate, _), result in as_finished(pool, fit, work, cores())}
        members, scores = zip(*(fitted[candidate] for candidate in wanted), strict=True)
        return FittedCandidates(
            images.only(kept & images.having(validates=True)), members, np.stack(scores, axis=1), dropped
        )

    @serial_blas()
    def assemble(self, fitted: FittedCandidates, choices: PoolChoices | None = None) -> Sipts:
        """A SIPTS with validation figures. The test part stays unread."""

        def on_reserve(members: Sequence[Member]) -> Logits:
            kept = ~np.isin(self.plan.roles(self.blobs, self.plan.reserve).positions, fitted.dropped)
            return self.scores(members, self.plan.reserve)[0].compress(kept, axis=-1)

        job = self.plan.fitted_on(self.settings)
        return assemble(fitted, job, choices or PoolChoices(), on_reserve if self.plan.reserve else None)

    def suspects(self, fitted: FittedCandidates, model: Sipts) -> FoundSuspects | None:
        """The clean images of any part that look attacked, if those that set the threshold cost recall."""
        numbers = [[member.name for member in fitted.members].index(member.name) for member in model.members]

        shards = self.plan.reserve + self.plan.test
        others = self.plan.roles(self.blobs, shards), self.scores(model.members, shards)[0]
        return find_suspects(model, (fitted.images, fitted.logits[numbers]), others, self.plan.clean, self.blobs)

    def tested(self, model: Sipts) -> Sipts:
        """The same SIPTS with its figures on the test part."""
        shards = self.plan.test + self.plan.test_copies
        images, scores = self.plan.roles(self.blobs, shards), self.scores(model.members, shards, "test")
        clean, *attacked = (
            quantiles(VerdictCounts(model).add(scores[..., images.as_given(label)]).scores)
            for label in (None, *model.attacks)
        )
        attack_scores = dict(zip(model.attacks, attacked, strict=True))
        return model.changed(test=report_on(model, scores, images), attack_scores=attack_scores, clean_scores=clean)

    def scores(self, members: Sequence[Member], shards: Sequence[str], stage: str | None = None) -> MemberScores:
        """Each half by member, attack and image."""
        sharing = _by_input(members)
        found = {
            member.name: np.concatenate([part[n] for part in parts], axis=-1)
            for key, parts in self._gather(
                list(sharing), shards, lambda key, f: [m.scores(f) for m in sharing[key]], stage
            )
            for n, member in enumerate(sharing[key])
        }
        return np.stack([found[member.name] for member in members], axis=1)

    def _gather(
        self, inputs: Sequence[Input], shards: Sequence[str], reduce: Callable[[Input, Features], T], stage: str | None
    ) -> Iterator[tuple[Input, list[T]]]:
        """Each input with what is made of its features on each shard, as they arrive."""
        found: dict[Input, dict[str, T]] = {}
        for done, (task, features) in enumerate(self.run(_tasks(FEATURES, inputs, shards)), 1):
            if stage:
                self.progress(stage, done, len(inputs) * len(shards))
            key = task.sequence, task.features
            found.setdefault(key, {})[task.shard] = reduce(key, Features.from_array(features))
            if len(found[key]) == len(shards):
                by_shard = found.pop(key)
                yield key, [by_shard[shard] for shard in shards]


C = TypeVar("C", Candidate, Member)


def _by_input(candidates: Iterable[C]) -> dict[Input, list[C]]:
    sharing: dict[Input, list[C]] = {}
    for candidate in candidates:
        sharing.setdefault((candidate.sequence, candidate.features), []).append(candidate)
    return sharing


def _tasks(kind: str, inputs: Sequence[Input], shards: Sequence[str]) -> Iterator[Task]:
    for start in range(0, len(inputs), TOGETHER):
        # Sequences that start alike go together, for the prefix cache, but not at one moment, or each would miss it.
        scattered = sorted(inputs[start : start + TOGETHER], key=lambda key: key[0][::-1])
        for shard in shards:
            yield from (Task(kind, features, sequence, shard) for sequence, features in scattered)
