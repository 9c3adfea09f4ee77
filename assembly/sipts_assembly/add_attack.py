"""Adding attacks to a SIPTS, with a search of those alone."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from sipts.detector.model import Sipts
from sipts.detector.records import Lineage
from sipts.engine.planning import check_attack_names, make_plan
from sipts.errors import SiptsError
from sipts.images.parallel import changes_size
from sipts.images.read import Source
from sipts.settings import Settings
from sipts_assembly.recalibrating import recalibrate_stored, store_for_recalibration
from sipts_assembly.stored_jobs import Assembler, stages_of, trained_on
from sipts_orchestrator.attempt import Watcher
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit
from sipts_store import NotFound, Store
from sipts_store.importing import import_dataset
from sipts_store.jobs import Job
from sipts_workers.runners import Runners


def add_attacks(
    store: Store,
    runners: Runners,
    model: Sipts,
    new: Mapping[str, Source],
    watcher: Watcher | None = None,
    recalibrate_on: Source | None = None,
    prepared: bool = False,
) -> Sipts:
    """Search the new attacks alone, as a job, and assemble its finalists with the old members on all attacks.

    A recalibrated SIPTS is recalibrated again, on its stored images unless others are given.
    """
    if known := new.keys() & set(model.attacks):
        raise SiptsError(f"This SIPTS already has an attack called {min(known)}.")
    check_attack_names([*model.attacks, *new])
    lineage, settings = model.lineage, model.lineage.settings
    if model.budget.fpr is not None:  # Recalibration may have changed the budget.
        settings = Settings.of(**settings.model_dump() | {"fpr": model.budget.fpr, "best_f1": False})
    old_jobs = _own_jobs(store, lineage)
    clean_id = _fitted_on(store, "clean", lineage.clean, old_jobs)
    clean = store.datasets.content(clean_id)
    attacks = {
        old: store.datasets.content(_fitted_on(store, old, digest, old_jobs)) for old, digest in lineage.attacks.items()
    }
    if prepared and changes_size(settings.pipeline) and not clean.prepared:
        raise SiptsError("This SIPTS was fitted on originals, so give those, or search anew with --prepared.")
    calibration = _calibration(store, model, recalibrate_on, prepared)
    pipeline, prepared = settings.pipeline and settings.pipeline.for_storing(clean.prepared), clean.prepared
    earlier = [([clean, *attacks.values()], settings.split_seed), *(trained_on(store, job) for job in old_jobs)]

    added = {
        name: import_dataset(store, images, pipeline=pipeline, prepared=prepared, trusted=True)[0].id
        for name, images in new.items()
    }
    attacks |= {name: store.datasets.content(id) for name, id in added.items()}
    earlier.append(([clean, *(attacks[name] for name in new)], settings.split_seed))
    with store.blobs.draft() as draft:
        plan = make_plan(clean, attacks, settings, draft, earlier)
        draft.flush()
        [job] = submit(store, clean_id, added, settings, reserved=True)
        candidates = {*run_to_end(store, runners, job, watcher).finalists, *(m.name for m in model.members)}
        stages = stages_of(store, runners, plan, settings, watcher)
        wider = Assembler(stages, stages.fit(candidates), (*(old.id for old in old_jobs), job)).finish()
    if calibration is None:
        return wider
    return recalibrate_stored(store, wider, calibration, drop_suspects=bool(model.budget.dropped)).model


def _calibration(store: Store, model: Sipts, images: Source | None, prepared: bool) -> int | None:
    """The dataset that is to set the threshold, if the search's own clean images are not."""
    if images is not None:
        return store_for_recalibration(store, model, images, prepared)
    if not (digest := model.lineage.recalibrated_on):
        return None
    if (id := _stored(store, digest, ())) is None:
        raise NotFound("This SIPTS was recalibrated on images that are not stored here; give them with --clean.")
    return id


def _fitted_on(store: Store, name: str, digest: str, jobs: Sequence[Job]) -> int:
    if (id := _stored(store, digest, jobs)) is None:
        raise NotFound(f"The {name} images of this SIPTS are not stored here; add them with `sipts datasets add`.")
    return id


def _stored(store: Store, digest: str, jobs: Sequence[Job]) -> int | None:
    """Of two copies, the one that these jobs used, or else the prepared one, lest it be prepared twice."""
    used = {id for job in jobs for id in (job.clean_id, *job.attacks.values())}
    copies = store.datasets.with_digest(digest)
    return max(copies, key=lambda id: (id in used, store.datasets.content(id).prepared), default=None)


def _own_jobs(store: Store, lineage: Lineage) -> list[Job]:
    """Some may have been deleted, and in a file from another database the numbers mean other jobs."""
    found, digests = [], {lineage.clean, *lineage.attacks.values()}
    for id in lineage.jobs:
        with suppress(NotFound):
            job = store.jobs.get(id)
            if all(store.datasets.get(dataset).digest in digests for dataset in (job.clean_id, *job.attacks.values())):
                found.append(job)
    return found
