"""A new threshold from new clean images, with no new search."""

import hashlib
from datetime import UTC, datetime

import numpy as np

from sipts.assembly import thresholds
from sipts.detector.model import Sipts
from sipts.detector.records import Budget
from sipts.detector.report import judgeable
from sipts.images.batch import digests
from sipts.images.processing import PROCESSING, processed_copies
from sipts.images.read import Source
from sipts.settings import Settings


def recalibrate(model: Sipts, clean: Source, fpr: float | None = None) -> Sipts:
    """The same members and key, with a threshold that keeps to the budget on images like these.

    They must be images that the search never saw. The old figures are dropped, as they no longer hold.
    """
    fpr = Settings.of(fpr=model.budget.fpr if fpr is None else fpr).fpr

    seen: set[bytes] = set()
    given, copies, names = [], [], PROCESSING.names()
    for batch in judgeable(model, clean):
        rows = {digest: row for row, digest in enumerate(digests(batch.pixels)) if digest not in seen}
        seen.update(rows)
        if rows:
            fresh = batch.pixels[list(rows.values())]
            given.append(model.scorer.set_scores(fresh))
            if model.budget.tolerant:
                copies.append(model.scorer.set_scores(processed_copies(fresh, names)))
    kinds = [np.hstack(copies)[:, kind :: len(names)] for kind in range(len(names)) if copies]
    origin = {
        "recalibrated_on": hashlib.sha256(b"".join(sorted(seen))).hexdigest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    return model.changed(
        threshold=thresholds.for_budget(np.hstack(given), kinds, [], fpr),
        budget=Budget(fpr=fpr, clean_images=len(seen), tolerant=model.budget.tolerant),
        lineage=model.lineage.model_copy(update=origin),
        validation=None,
        test=None,
    )
