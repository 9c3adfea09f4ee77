"""Running jobs in this process: a thread pool as the runner, and `search`, which keeps everything in memory."""

import functools
import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sipts.engine.job import run_job
from sipts.engine.planning import check_attack_names, make_plan
from sipts.engine.records import SearchResult
from sipts.engine.stages import JobStages
from sipts.engine.tasks import Evaluator, Runner
from sipts.errors import SiptsError
from sipts.images.chunks import Blobs
from sipts.images.dataset import make_dataset
from sipts.images.read import Source
from sipts.images.recorded_pipelines import shared_pipeline
from sipts.settings import Settings
from sipts.threads import as_finished, cores

log = logging.getLogger(__name__)


@contextmanager
def thread_runner(blobs: Blobs, threads: int | None = None) -> Iterator[Runner]:
    """A runner on every core. Several jobs may share it, and take turns."""
    threads = threads or cores()
    with ThreadPoolExecutor(threads, "sipts-task") as pool:
        yield functools.partial(as_finished, pool, Evaluator(blobs), window=3 * threads)


def search(
    clean: Source, attacks: Mapping[str, Source], *, prepared: bool = False, threads: int | None = None, **settings: Any
) -> SearchResult:
    """Find a SIPTS that tells each attack's images from the clean ones. `settings` are the fields of `Settings`.

    With no resize or crop, the pipeline is what `sipts attack` recorded. `prepared` images have been through it.
    """
    if not isinstance(attacks, Mapping):
        raise SiptsError("Give the attacks by name, as in {'fgsm': images}.")
    check_attack_names(list(attacks))
    if not any(map(settings.get, ("pipeline", "resize", "crop"))):
        settings["pipeline"] = shared_pipeline(attacks.values())
    checked = Settings.of(**settings)
    blobs: dict[str, bytes] = {}
    pipeline = checked.pipeline and checked.pipeline.for_storing(prepared)
    stored = functools.partial(make_dataset, blobs=blobs, pipeline=pipeline, prepared=prepared, trusted=True)
    datasets = {name: stored(images) for name, images in attacks.items()}
    plan = make_plan(stored(clean), datasets, checked, blobs)
    with thread_runner(blobs, threads) as run:
        result = run_job(JobStages(plan, checked, blobs, run))
    if result.suspects and not result.suspects.dropped:
        log.warning("%s. drop_suspects=True leaves them out.", result.suspects)
    return result
