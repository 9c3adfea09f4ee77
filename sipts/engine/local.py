"""Running jobs in this process: a thread pool as the runner, and `search`, which keeps everything in memory."""

import functools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sipts.engine.job import run_job
from sipts.engine.plan import check_attack_names, make_plan
from sipts.engine.records import SearchResult
from sipts.engine.stages import JobStages
from sipts.engine.tasks import Evaluator, Runner
from sipts.errors import SiptsError
from sipts.images.dataset import Blobs, make_dataset
from sipts.images.read import Source
from sipts.settings import Settings
from sipts.threads import as_finished, cores


@contextmanager
def thread_runner(blobs: Blobs, threads: int | None = None) -> Iterator[Runner]:
    """A runner on every core. Several jobs may share it, and take turns."""
    threads = threads or cores()
    with ThreadPoolExecutor(threads, "sipts-task") as pool:
        yield functools.partial(as_finished, pool, Evaluator(blobs), window=3 * threads)


def search(
    clean: Source, attacks: Mapping[str, Source], *, threads: int | None = None, **settings: Any
) -> SearchResult:
    """Find a SIPTS that tells each attack's images from the clean ones. `settings` are the fields of `Settings`."""
    if not isinstance(attacks, Mapping):
        raise SiptsError("Give the attacks by name, as in {'fgsm': images}.")
    check_attack_names(list(attacks))
    checked = Settings.of(**settings)
    blobs: dict[str, bytes] = {}
    datasets = {name: make_dataset(images, blobs) for name, images in attacks.items()}
    plan = make_plan(make_dataset(clean, blobs), datasets, checked, blobs)
    with thread_runner(blobs, threads) as run:
        return run_job(JobStages(plan, checked, blobs, run))
