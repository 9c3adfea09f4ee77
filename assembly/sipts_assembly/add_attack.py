"""Adding attacks to a SIPTS, with a search of those alone."""

from contextlib import suppress

from sipts.detector.model import Sipts
from sipts.detector.records import Lineage
from sipts.engine.plan import make_plan
from sipts.errors import SiptsError
from sipts.images.read import Source
from sipts.settings import Settings
from sipts_assembly.stored_jobs import Assembler, stages_of, trained_on
from sipts_orchestrator.attempt import Watcher
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit
from sipts_store import NotFound, Store
from sipts_store.importing import import_dataset
from sipts_store.jobs import Job
from sipts_workers.runners import Runners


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
    earlier = [([clean, *attacks.values()], settings.split_seed), *(trained_on(store, job) for job in old_jobs)]

    added, _ = import_dataset(store, images)
    attacks[name] = store.datasets.content(added.id)
    earlier.append(([clean, attacks[name]], settings.split_seed))
    with store.blobs.draft() as draft:
        plan = make_plan(clean, attacks, settings, draft, earlier)
        draft.flush()
        [job] = submit(store, clean_id, {name: added.id}, settings, reserved=True)
        candidates = {*run_to_end(store, runners, job, watcher).finalists, *(m.name for m in model.members)}
        stages = stages_of(store, runners, plan, settings, watcher)
        return Assembler(stages, stages.fit(candidates), (*(old.id for old in old_jobs), job)).finish()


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
