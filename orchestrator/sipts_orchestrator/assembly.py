"""Assembling a SIPTS from stored work, with no new search, and adding an attack to one."""

import threading
import time
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

from sipts.assembly.assemble import Wishes
from sipts.assembly.study import Study
from sipts.detector.model import Sipts
from sipts.detector.records import Lineage
from sipts.engine.bench import Bench
from sipts.engine.plan import Plan, make_plan
from sipts.errors import SiptsError
from sipts.images.dataset import Dataset
from sipts.images.read import Source
from sipts.sequences import canonical
from sipts.settings import Settings
from sipts_orchestrator.attempt import Watcher
from sipts_orchestrator.datasets import import_dataset
from sipts_orchestrator.models import from_jobs
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit
from sipts_store import NotFound, Store
from sipts_store.jobs import Job
from sipts_workers.runners import Runners

KEPT = 4
KEPT_SECONDS = 3600
"""Well within the life of a draft."""

Earlier = tuple[Sequence[Dataset], int]
"""A search's datasets and split seed, which say what it trained on."""


@dataclass(frozen=True)
class Workshop:
    """Candidates, fitted once on every attack. Proposals are cheap and never read the test part."""

    bench: Bench
    study: Study
    jobs: tuple[int, ...]

    def propose(self, wishes: Wishes | None = None) -> Sipts:
        return from_jobs(self.bench.assemble(self.study, wishes), self.jobs)

    def finish(self, wishes: Wishes | None = None) -> Sipts:
        """The proposal with its test figures."""
        return self.bench.tested(self.propose(wishes))


@contextmanager
def workshop(
    store: Store,
    runners: Runners,
    jobs: Collection[int],
    sequences: Collection[str] = (),
    watcher: Watcher | None = None,
) -> Iterator[Workshop]:
    """The jobs' finalists and these sequences, on all the jobs' attacks, with the first job's settings.

    With no jobs, the sequences alone are the candidates, on the attacks of the latest job that tried each.
    """
    candidates = {canonical(sequence) for sequence in sequences}
    ids = tuple(dict.fromkeys(jobs or sorted(map(store.work.finder, candidates))))
    if not ids:
        raise SiptsError("Give at least one job or sequence to assemble from.")
    first, *others = sources = [store.jobs.get(id) for id in ids]
    candidates.update(sequence for id in jobs for sequence in store.work.result(id).finalists)
    with store.blobs.draft() as draft:
        if others:
            attacks = {name: store.datasets.content(id) for name, id in _all_attacks(sources).items()}
            earlier = [_trained_on(store, job) for job in sources]
            plan = make_plan(store.datasets.content(first.clean_id), attacks, first.settings, draft, earlier)
            draft.flush()
        else:
            plan = store.jobs.plan(first.id)
        bench = _bench(store, runners, plan, first.settings, watcher)
        yield Workshop(bench, bench.study(candidates), ids)


class Workshops:
    """Keeps the last few workshops fitted, for users who come back with other wishes. Threads may share it."""

    def __init__(self, store: Store, runners: Runners) -> None:
        self._store, self._runners = store, runners
        self._kept: dict[Hashable, _Kept] = {}
        self._in_use: list[Hashable] = []
        self._lock = threading.Lock()

    @contextmanager
    def open(
        self, jobs: Sequence[int], sequences: Collection[str] = (), watcher: Watcher | None = None
    ) -> Iterator[Workshop]:
        """As `workshop`."""
        key = tuple(jobs), frozenset(sequences)
        self._trim(KEPT)
        with self._using(key):
            if not (kept := self._kept.get(key)):
                with ExitStack() as held:
                    fitted = held.enter_context(workshop(self._store, self._runners, jobs, sequences, watcher))
                    with self._lock:
                        if key not in self._kept:  # Another thread may have been quicker.
                            self._kept[key] = _Kept(fitted, held.pop_all(), time.monotonic())
                        kept = self._kept[key]
            old = kept.workshop.bench
            yield replace(kept.workshop, bench=_bench(self._store, self._runners, old.plan, old.settings, watcher))

    def close(self) -> None:
        self._trim(0)

    @contextmanager
    def _using(self, key: Hashable) -> Iterator[None]:
        with self._lock:
            self._in_use.append(key)
        try:
            yield
        finally:
            with self._lock:
                self._in_use.remove(key)

    def _trim(self, most: int) -> None:
        with self._lock:
            for key, kept in list(self._kept.items()):
                spare = len(self._kept) > most or time.monotonic() > kept.since + KEPT_SECONDS
                if spare and key not in self._in_use:
                    self._kept.pop(key).held.close()


@dataclass(frozen=True)
class _Kept:
    workshop: Workshop
    held: ExitStack
    """The draft that holds its plan's shards."""
    since: float


def assemble(
    store: Store,
    runners: Runners,
    jobs: Collection[int],
    sequences: Collection[str] = (),
    wishes: Wishes | None = None,
    watcher: Watcher | None = None,
) -> Sipts:
    """A tested SIPTS in one step. What is pinned is a candidate too."""
    with workshop(store, runners, jobs, [*sequences, *(wishes.pin if wishes else ())], watcher) as fitted:
        return fitted.finish(wishes)


def add_attack(
    store: Store, runners: Runners, model: Sipts, name: str, images: Source, watcher: Watcher | None = None
) -> Sipts:
    """Search the new attack alone, as a job, and assemble its finalists with the old members on all attacks."""
    if name in model.attacks:
        raise SiptsError(f"This SIPTS already has an attack called {name}.")
    lineage, settings = model.lineage, model.lineage.settings
    if model.budget.fpr is not None:  # Recalibration may have changed the budget.
        settings = Settings.of(**settings.model_dump() | {"fpr": model.budget.fpr, "best_f1": False})
    clean_id = _stored(store, "clean", lineage.clean)
    clean = store.datasets.content(clean_id)
    attacks = {old: store.datasets.content(_stored(store, old, digest)) for old, digest in lineage.attacks.items()}
    old_jobs = _own_jobs(store, lineage)
    earlier = [([clean, *attacks.values()], settings.split_seed), *(_trained_on(store, job) for job in old_jobs)]

    added, _ = import_dataset(store, images)
    attacks[name] = store.datasets.content(added.id)
    earlier.append(([clean, attacks[name]], settings.split_seed))
    with store.blobs.draft() as draft:
        plan = make_plan(clean, attacks, settings, draft, earlier)
        draft.flush()
        [job] = submit(store, clean_id, {name: added.id}, settings, reserved=True)
        candidates = {*run_to_end(store, runners, job, watcher).finalists, *(m.sequence for m in model.members)}
        bench = _bench(store, runners, plan, settings, watcher)
        return Workshop(bench, bench.study(candidates), (*(old.id for old in old_jobs), job)).finish()


def _bench(store: Store, runners: Runners, plan: Plan, settings: Settings, watcher: Watcher | None) -> Bench:
    watcher = watcher or Watcher()
    return Bench(plan, settings, store.blobs, runners(watcher.note), watcher.progress)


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


def _trained_on(store: Store, job: Job) -> Earlier:
    return [store.datasets.content(id) for id in (job.clean_id, *job.attacks.values())], job.settings.split_seed


def _stored(store: Store, name: str, digest: str) -> int:
    try:
        return store.datasets.get(digest).id
    except NotFound:
        raise NotFound(
            f"The {name} images of this SIPTS are not stored here; add them with `sipts datasets add`."
        ) from None


def _own_jobs(store: Store, lineage: Lineage) -> list[Job]:
    """Some may have been deleted, and in a file from another database the numbers mean other jobs."""
    found, digests = [], {lineage.clean, *lineage.attacks.values()}
    for id in lineage.jobs:
        with suppress(NotFound):
            job = store.jobs.get(id)
            if all(store.datasets.get(dataset).digest in digests for dataset in (job.clean_id, *job.attacks.values())):
                found.append(job)
    return found
