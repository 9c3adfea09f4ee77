"""Queueing jobs. The plan is made here, so bad input is refused at once and no orchestrator has to read a dataset."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from sipts.engine.plan import check_attack_names, make_plan
from sipts.errors import SiptsError
from sipts.images.read import Source
from sipts.settings import Settings
from sipts_store import Store
from sipts_store.importing import import_dataset

MAX_REPEATS = 1000


def submit(
    store: Store, clean: int, attacks: Mapping[str, int], settings: Settings, repeats: int = 1, reserved: bool = False
) -> list[int]:
    """Queue a search of stored datasets, once for each of `repeats` seeds. Reserve jobs that you will run yourself."""
    seeded = _seeded(settings, repeats)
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
) -> list[int]:
    """Import and submit. If the job is refused, the datasets that were new are deleted again."""
    check_attack_names(list(attacks))
    _seeded(settings, repeats)
    added: list[int] = []

    def imported(name: str, source: Source) -> int:
        dataset, new = import_dataset(store, source, progress=partial(progress, name))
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
    return submit(store, old.clean_id, old.attacks, settings, reserved=reserved)[0]


def _seeded(settings: Settings, repeats: int) -> list[Settings]:
    if not 1 <= repeats <= MAX_REPEATS:
        raise SiptsError(f"repeats must be from 1 to {MAX_REPEATS}, not {repeats}.")
    return [Settings.of(**settings.model_dump() | {"seed": settings.seed + n}) for n in range(repeats)]
