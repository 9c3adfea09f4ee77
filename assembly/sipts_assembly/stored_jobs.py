"""Assembling a SIPTS from stored work, with no new search."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sipts.assembly.fitting import FittedCandidates
from sipts.assembly.selection import PoolChoices
from sipts.candidates import parse_candidate
from sipts.detector.model import Sipts
from sipts.engine.plan import Plan
from sipts.engine.planning import make_plan
from sipts.engine.stages import JobStages
from sipts.errors import SiptsError
from sipts.images.dataset import Dataset
from sipts.methods import DEFAULT_METHOD
from sipts.settings import Settings
from sipts_orchestrator.attempt import Watcher
from sipts_store import Store
from sipts_store.jobs import Job
from sipts_workers.runners import Runners

Earlier = tuple[Sequence[Dataset], int]
"""A search's datasets and split seed, which say what it trained on."""


@dataclass(frozen=True)
class Assembler:
    """Candidates, fitted once on every attack. Proposals are cheap and never read the test part."""

    stages: JobStages
    fitted: FittedCandidates
    jobs: tuple[int, ...]

    def propose(self, choices: PoolChoices | None = None) -> Sipts:
        return self.stages.assemble(self.fitted, choices).from_jobs(self.jobs)

    def finish(self, choices: PoolChoices | None = None) -> Sipts:
        """The proposal with its test figures."""
        return self.stages.tested(self.propose(choices))


@contextmanager
def assembler_for(
    store: Store,
    runners: Runners,
    jobs: Collection[int],
    sequences: Collection[str] = (),
    watcher: Watcher | None = None,
) -> Iterator[Assembler]:
    """The jobs' finalists and these sequences, on all the jobs' attacks, with the first job's settings.

    With no jobs, the sequences alone are the candidates, on the attacks of the latest job that tried each.
    """
    method = store.jobs.get(next(iter(jobs))).settings.method if jobs else DEFAULT_METHOD
    candidates = {parse_candidate(text, method).name for text in sequences}
    ids = tuple(dict.fromkeys(jobs or sorted(map(store.work.finder, candidates))))
    if not ids:
        raise SiptsError("Give at least one job or sequence to assemble from.")
    first, *others = sources = [store.jobs.get(id) for id in ids]
    candidates.update(sequence for id in jobs for sequence in store.work.result(id).finalists)
    with store.blobs.draft() as draft:
        if others:
            attacks = {name: store.datasets.content(id) for name, id in _all_attacks(sources).items()}
            earlier = [trained_on(store, job) for job in sources]
            plan = make_plan(store.datasets.content(first.clean_id), attacks, first.settings, draft, earlier)
            draft.flush()
        else:
            plan = store.jobs.plan(first.id)
        stages = stages_of(store, runners, plan, first.settings, watcher)
        yield Assembler(stages, stages.fit(candidates), ids)


def assemble(
    store: Store,
    runners: Runners,
    jobs: Collection[int],
    sequences: Collection[str] = (),
    choices: PoolChoices | None = None,
    watcher: Watcher | None = None,
) -> Sipts:
    """A tested SIPTS in one step. What is pinned is a candidate too."""
    with assembler_for(store, runners, jobs, [*sequences, *(choices.pin if choices else ())], watcher) as assembler:
        return assembler.finish(choices)


def stages_of(store: Store, runners: Runners, plan: Plan, settings: Settings, watcher: Watcher | None) -> JobStages:
    watcher = watcher or Watcher()
    return JobStages(plan, settings, store.blobs, runners(watcher.note), watcher.progress)


def _all_attacks(jobs: Sequence[Job]) -> Mapping[str, int]:
    """A dataset that two jobs name differently keeps its first name."""
    first = jobs[0]
    attacks = dict(first.attacks)
    for job in jobs[1:]:
        if job.clean_id != first.clean_id:
            raise SiptsError(f"Jobs {first.id} and {job.id} have different clean datasets.")
        if job.settings.method != first.settings.method:
            raise SiptsError(f"Jobs {first.id} and {job.id} use different methods.")
        for name, dataset in job.attacks.items():
            if dataset not in attacks.values() and attacks.setdefault(name, dataset) != dataset:
                raise SiptsError(f"Job {job.id} and another give the name {name} to different datasets.")
    return attacks


def trained_on(store: Store, job: Job) -> Earlier:
    return [store.datasets.content(id) for id in (job.clean_id, *job.attacks.values())], job.settings.split_seed
