"""Queueing jobs. The plan is made here, so bad input is refused at once and no orchestrator has to read a dataset."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from sipts.engine.planning import check_attack_names, make_plan
from sipts.errors import SiptsError
from sipts.images.dataset import prepared_copy
from sipts.images.read import Source
from sipts.pipeline import Pipeline
from sipts.settings import Settings
from sipts_store import Store
from sipts_store.importing import MAX_NAME, import_dataset

MAX_REPEATS = 1000


def submit(
    store: Store, clean: int, attacks: Mapping[str, int], settings: Settings, repeats: int = 1, reserved: bool = False
) -> list[int]:
    """Queue a search of stored datasets, once for each of `repeats` seeds. Reserve jobs that you will run yourself."""
    seeded = _seeded(settings, repeats)
    if settings.pipeline and any(store.datasets.content(id).prepared for id in (clean, *attacks.values())):
        clean = _prepared(store, clean, settings.pipeline)
        attacks = {name: _prepared(store, id, settings.pipeline) for name, id in attacks.items()}
    contents = {name: store.datasets.content(id) for name, id in attacks.items()}
    with store.blobs.draft() as draft:
        plan = make_plan(store.datasets.content(clean), contents, settings, draft)
        return store.jobs.add(clean, attacks, plan, draft, seeded, reserved)


def submit_images(
    store: Store,
    clean: Source,
    attacks: Mapping[str, Source],
    settings: Settings,
    repeats: int = 1,
    reserved: bool = False,
    progress: Callable[[str, int], None] = lambda name, images: None,
    prepared: bool = False,
) -> list[int]:
    """Import a local user's images and submit. If the job is refused, the datasets that were new are deleted again."""
    check_attack_names(list(attacks))
    _seeded(settings, repeats)
    added: list[int] = []
    pipeline = settings.pipeline and settings.pipeline.for_storing(prepared)

    def imported(name: str, source: Source) -> int:
        dataset, new = import_dataset(
            store, source, progress=partial(progress, name), pipeline=pipeline, prepared=prepared, trusted=True
        )
        if new:
            added.append(dataset.id)
        return dataset.id

    try:
        clean_id = imported("clean", clean)
        attack_ids = {name: imported(name, source) for name, source in attacks.items()}
        return submit(store, clean_id, attack_ids, settings, repeats, reserved)
    except BaseException:
        for id in added:
            with suppress(SiptsError):  # Another job may have taken it up meanwhile.
                store.datasets.delete(id)
        raise


def clone(store: Store, job: int, changes: Mapping[str, Any] | None = None, reserved: bool = False) -> int:
    """Queue a new job on the same datasets, with the same settings but for `changes`."""
    old = store.jobs.get(job)
    settings = Settings.of(**{**old.settings.model_dump(), **(changes or {})})
    if old.settings.pipeline not in (None, settings.pipeline) and store.datasets.content(old.clean_id).prepared:
        raise SiptsError(f"Job {job}'s images are stored after its pipeline, so a clone cannot have another.")
    return submit(store, old.clean_id, old.attacks, settings, reserved=reserved)[0]


def _prepared(store: Store, id: int, pipeline: Pipeline) -> int:
    """Beside a prepared set, the others are stored prepared too. Only then can twins be found among them."""
    content = store.datasets.content(id)
    if content.prepared or not pipeline.changes_size:
        return id
    name = f"{store.datasets.get(id).name}-prepared"[-MAX_NAME:]
    with store.blobs.draft() as draft:
        return store.datasets.add(name, prepared_copy(store.blobs, content, pipeline, draft), draft)[0].id


def _seeded(settings: Settings, repeats: int) -> list[Settings]:
    if not 1 <= repeats <= MAX_REPEATS:
        raise SiptsError(f"repeats must be from 1 to {MAX_REPEATS}, not {repeats}.")
    return [Settings.of(**settings.model_dump() | {"seed": settings.seed + n}) for n in range(repeats)]
