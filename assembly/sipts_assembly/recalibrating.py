"""Recalibrating on stored images, so that a SIPTS that is made from this one can be recalibrated on them too."""

from typing import Any

from sipts.assembly.recalibrate import Recalibration, recalibration
from sipts.detector.model import Sipts
from sipts.images.dataset import batches_of
from sipts.images.read import Source
from sipts_store import Store
from sipts_store.importing import import_dataset


def store_for_recalibration(store: Store, model: Sipts, images: Source, prepared: bool) -> int:
    pipeline = model.pipeline and model.pipeline.for_storing(prepared)
    return import_dataset(store, images, pipeline=pipeline, prepared=prepared, trusted=True)[0].id


def recalibrate_stored(store: Store, model: Sipts, dataset: int, **options: Any) -> Recalibration:
    """`options` are those of `sipts.recalibrate`."""
    content = store.datasets.content(dataset)
    done = recalibration(model, batches_of(store.blobs, content), prepared=content.prepared, **options)
    lineage = done.model.lineage.model_copy(update={"recalibrated_on": content.digest})
    return done._replace(model=done.model.changed(lineage=lineage))
