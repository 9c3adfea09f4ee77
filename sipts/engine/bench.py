"""The bench: everything that can be asked about sequences on one plan's images, fanned out through a runner."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sipts.assembly.assemble import Wishes, assemble, report_on
from sipts.assembly.study import Study, fit_member
from sipts.detector.members import Member, Opinions
from sipts.detector.model import Sipts
from sipts.engine.plan import Plan
from sipts.engine.shards import describe, pieces
from sipts.engine.tasks import Kind, Result, Runner, Task
from sipts.images.dataset import Blobs
from sipts.methods import METHODS
from sipts.sequences import canonical
from sipts.settings import Settings
from sipts.threads import serial_blas

WAVE = 32
"""How many sequences go through the shards together. A worker reuses a loaded shard for each of them, and only
their partial sums are held."""

Progress = Callable[[str, int, int], None]
"""Told the stage ("search", "fit" or "test"), and how many of its steps are done, of at most how many."""


def _quiet(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Bench:
    plan: Plan
    settings: Settings
    blobs: Blobs
    run: Runner
    progress: Progress = _quiet

    def measurer(self) -> Callable[[Iterable[str]], Iterator[tuple[str, list[dict[str, float]]]]]:
        """A function that yields each of some sequences, in any order, with its measures on each attack."""
        plan, method = self.plan, METHODS[self.settings.method]
        sets_in = {shard: list(dict.fromkeys(p.set for p in pieces(self.blobs, [shard]))) for shard in plan.search}
        after_attacks = len(plan.attacks) + 1
        sets = after_attacks + bool(plan.copies)

        def measure(sequences: Iterable[str]) -> Iterator[tuple[str, list[dict[str, float]]]]:
            sums: dict[str, Result] = {}
            arrived: Counter[str] = Counter()
            for task, statistics in self.run(self._tasks("statistics", sorted(sequences), plan.search)):
                if task.sequence not in sums:
                    sums[task.sequence] = np.zeros((sets, *statistics.shape[1:]), np.int64)
                for number, part in zip(sets_in[task.shard], statistics, strict=True):
                    sums[task.sequence][number] += part
                arrived[task.sequence] += 1
                if arrived[task.sequence] == len(plan.search):
                    total = sums.pop(task.sequence)
                    yield (
                        task.sequence,
                        method.measure([total[0], *total[after_attacks:]], list(total[1:after_attacks])),
                    )

        return measure

    @serial_blas()
    def study(self, sequences: Iterable[str]) -> Study:
        """Fit these sequences on the training sample."""
        wanted, attacks = sorted(set(map(canonical, sequences))), tuple(self.plan.attacks)
        sample = describe(self.blobs, self.plan.sample, len(attacks))
        members: dict[str, Member] = {}
        judged = ~sample.disguised  # These only train, since no one knows which of them still fool the classifier.
        opinions = np.empty((2, len(wanted), len(attacks), judged.sum()), np.float32)
        for sequence, features in self._gather(wanted, self.plan.sample, lambda _, features: features):
            members[sequence], on_sample = fit_member(sequence, features, sample, attacks, self.settings)
            opinions[:, wanted.index(sequence)] = on_sample[..., judged]
            self.progress("fit", len(members), len(wanted))
        return Study(attacks, sample.only(judged), tuple(members[sequence] for sequence in wanted), opinions)

    @serial_blas()
    def assemble(self, study: Study, wishes: Wishes | None = None) -> Sipts:
        """A SIPTS with validation figures. The test part stays unread."""
        return assemble(
            study, self.plan, self.settings, wishes or Wishes(), lambda m: self.opinions(m, self.plan.reserve)[0]
        )

    def tested(self, model: Sipts) -> Sipts:
        """The same SIPTS with its figures on the test part."""
        self.progress("test", 0, 1)
        sets = describe(self.blobs, self.plan.test, len(model.attacks)).sets
        report = report_on(model, self.opinions(model.members, self.plan.test), sets)
        self.progress("test", 1, 1)
        return model.changed(test=report)

    def opinions(self, members: Sequence[Member], shards: Sequence[str]) -> Opinions:
        """Each half by member, attack and image."""
        named = {member.sequence: member for member in members}
        found = dict(self._gather(list(named), shards, lambda sequence, features: named[sequence].opinion(features).T))
        return np.ascontiguousarray(np.stack([found[sequence].T for sequence in named], axis=1))

    def _gather(
        self, sequences: Sequence[str], shards: Sequence[str], reduce: Callable[[str, Result], Result]
    ) -> Iterator[tuple[str, Result]]:
        """Each sequence with a row for each image of these shards, made from its features as they arrive."""
        rows: dict[str, dict[str, Result]] = {}
        for task, features in self.run(self._tasks("features", sequences, shards, wave=8)):
            rows.setdefault(task.sequence, {})[task.shard] = reduce(task.sequence, features)
            if len(rows[task.sequence]) == len(shards):
                by_shard = rows.pop(task.sequence)
                yield task.sequence, np.concatenate([by_shard[shard] for shard in shards])

    def _tasks(self, kind: Kind, sequences: Sequence[str], shards: Sequence[str], wave: int = WAVE) -> Iterator[Task]:
        for start in range(0, len(sequences), wave):
            # Sequences that start alike share a wave, for the prefix cache, but not a moment, or each would miss it.
            scattered = sorted(sequences[start : start + wave], key=lambda sequence: sequence[::-1])
            for shard in shards:
                yield from (Task(kind, self.settings.method, sequence, shard) for sequence in scattered)
