"""The stages of a job: measuring fitness, fitting, assembling and testing. Each fans its tasks out through a runner."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sipts.assembly.assemble import PoolChoices, assemble, report_on
from sipts.assembly.fitting import FittedCandidates, fit_member
from sipts.candidates import Candidate, parse_candidate
from sipts.detector.members import Member, MemberScores
from sipts.detector.model import Sipts
from sipts.engine.plan import Plan
from sipts.engine.shards import pieces
from sipts.engine.tasks import FEATURES, Result, Runner, Task
from sipts.features import FEATURE_SETS, Features
from sipts.fitness import FITNESS
from sipts.images.dataset import Blobs
from sipts.methods import METHODS
from sipts.rules import Training
from sipts.settings import Settings
from sipts.threads import serial_blas

MEASURED_TOGETHER, FITTED_TOGETHER = 32, 8
"""How many candidates go through the shards together. A worker reuses a loaded shard for each of them, and only
their results are held."""

Progress = Callable[[str, int, int], None]
"""Told the stage ("search", "fit" or "test"), and how many of its steps are done, of at most how many."""

Measures = list[dict[str, float]]
"""For each attack."""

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

    def measurer(self) -> Callable[[Iterable[str]], Iterator[tuple[str, Measures]]]:
        """A function that yields each of some candidates, in any order, with its measures."""
        plan, fitness = self.plan, METHODS[self.settings.method].fitness
        groups_in = {shard: list(dict.fromkeys(p.group for p in pieces(self.blobs, [shard]))) for shard in plan.search}
        searched = sorted({number for numbers in groups_in.values() for number in numbers})
        harmless = [number for number in searched if plan.groups[number].attack is None]
        attacked = [number for number in searched if number not in harmless]

        def measure(names: Iterable[str]) -> Iterator[tuple[str, Measures]]:
            sharing = _by_input(map(self.candidate, sorted(names)))
            sums: dict[Input, Result] = {}
            arrived: Counter[Input] = Counter()
            for task, statistics in self.run(_tasks(fitness, list(sharing), plan.search, MEASURED_TOGETHER)):
                key = task.sequence, task.features
                if key not in sums:
                    sums[key] = np.zeros((searched[-1] + 1, *statistics.shape[1:]), np.int64)
                for number, part in zip(groups_in[task.shard], statistics, strict=True):
                    sums[key][number] += part
                arrived[key] += 1
                if arrived[key] == len(plan.search):
                    total, layout = sums.pop(key), FEATURE_SETS[task.features].layout(plan.channels)
                    measures = FITNESS[fitness].measure(
                        layout, [total[n] for n in harmless], [total[n] for n in attacked]
                    )
                    yield from ((candidate.name, measures) for candidate in sharing[key])

        return measure

    @serial_blas()
    def fit(self, candidates: Iterable[str]) -> FittedCandidates:
        """Fit these on the training sample."""
        wanted, images = sorted(set(map(self.candidate, candidates))), self.plan.roles(self.blobs, self.plan.sample)
        sharing, members = _by_input(wanted), {}
        # Processed attacks only train, since no one knows which of them still fool the classifier.
        judged = ~images.where(lambda role: role.attack and role.processing)
        scores = np.empty((2, len(wanted), len(images.attacks), judged.sum()), np.float32)
        for key, parts in self._gather(list(sharing), self.plan.sample, lambda _, features: features):
            layout = FEATURE_SETS[key[1]].layout(self.plan.channels)
            for candidate in sharing[key]:
                training = Training(images, Features.joined(parts), layout, self.settings)
                members[candidate], out_of_fold = fit_member(candidate, training)
                scores[:, wanted.index(candidate)] = out_of_fold[..., judged]
                self.progress("fit", len(members), len(wanted))
        return FittedCandidates(images.only(judged), tuple(members[candidate] for candidate in wanted), scores)

    @serial_blas()
    def assemble(self, fitted: FittedCandidates, choices: PoolChoices | None = None) -> Sipts:
        """A SIPTS with validation figures. The test part stays unread."""
        reserve = self.plan.reserve
        on_reserve = (lambda members: self.scores(members, reserve)[0]) if reserve else None
        return assemble(fitted, self.plan.fitted_on(self.settings), choices or PoolChoices(), on_reserve)

    def tested(self, model: Sipts) -> Sipts:
        """The same SIPTS with its figures on the test part."""
        self.progress("test", 0, 1)
        images = self.plan.roles(self.blobs, self.plan.test)
        report = report_on(model, self.scores(model.members, self.plan.test), images)
        self.progress("test", 1, 1)
        return model.changed(test=report)

    def scores(self, members: Sequence[Member], shards: Sequence[str]) -> MemberScores:
        """Each half by member, attack and image."""
        sharing = _by_input(members)
        found = {
            member.name: np.concatenate([part[n] for part in parts], axis=-1)
            for key, parts in self._gather(list(sharing), shards, lambda key, f: [m.scores(f) for m in sharing[key]])
            for n, member in enumerate(sharing[key])
        }
        return np.stack([found[member.name] for member in members], axis=1)

    def _gather(
        self, inputs: Sequence[Input], shards: Sequence[str], reduce: Callable[[Input, Features], T]
    ) -> Iterator[tuple[Input, list[T]]]:
        """Each input with what is made of its features on each shard, as they arrive."""
        found: dict[Input, dict[str, T]] = {}
        for task, features in self.run(_tasks(FEATURES, inputs, shards, FITTED_TOGETHER)):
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


def _tasks(kind: str, inputs: Sequence[Input], shards: Sequence[str], together: int) -> Iterator[Task]:
    for start in range(0, len(inputs), together):
        # Sequences that start alike go together, for the prefix cache, but not at one moment, or each would miss it.
        scattered = sorted(inputs[start : start + together], key=lambda key: key[0][::-1])
        for shard in shards:
            yield from (Task(kind, features, sequence, shard) for sequence, features in scattered)
