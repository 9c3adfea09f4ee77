"""A new threshold from new clean images, with no new search."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from sipts import tuning
from sipts.assembly import thresholds
from sipts.assembly.suspect_clean_images import Suspects, suspicion_line, worth_telling
from sipts.detector.model import Sipts
from sipts.detector.report import count_verdicts, quantiles
from sipts.detector.share_among_threads import map_images
from sipts.errors import SiptsError
from sipts.images.batch import Batch
from sipts.images.read import Source
from sipts.metrics import Scores
from sipts.settings import Settings

log = logging.getLogger(__name__)


class Recalibration(NamedTuple):
    model: Sipts
    suspects: Suspects | None
    left_out: int
    """How many of the images were repeats, or had been fitted on."""


def recalibrate(
    model: Sipts,
    clean: Source,
    fpr: float | None = None,
    *,
    attacks: Mapping[str, Source] | None = None,
    prepared: bool = False,
    drop_suspects: bool = False,
) -> Sipts:
    """The same members and key, with a threshold that keeps to the budget on images like these.

    Its `recall` is that of its test attacks at the new threshold, and of any `attacks`, which replace their namesakes.
    """
    done = recalibration(model, clean, fpr, attacks=attacks, prepared=prepared, drop_suspects=drop_suspects)
    if done.suspects and not drop_suspects:
        log.warning("%s. drop_suspects=True leaves them out.", done.suspects)
    return done.model


def recalibration(
    model: Sipts,
    clean: Source,
    fpr: float | None = None,
    *,
    attacks: Mapping[str, Source] | None = None,
    prepared: bool = False,
    drop_suspects: bool = False,
) -> Recalibration:
    """As `recalibrate`, with what it found out about the images."""
    if model.at_chance:  # The figures that say so are about to be dropped.
        raise SiptsError("This SIPTS is no better than chance, and no threshold will help.")
    fpr, kinds = Settings.of(fpr=model.budget.fpr if fpr is None else fpr).fpr, model.budget.processing
    measured = {name: count_verdicts(model, images, prepared=prepared) for name, images in (attacks or {}).items()}
    attack_scores = model.attack_scores | {name: quantiles(counts.scores) for name, counts in measured.items()}
    attacked = [np.array(scores) for scores in attack_scores.values()]

    unseen = model.unseen(prepared, tuning.COPIED_CLEAN if kinds else 0)
    given, sources = _set_scores(model, unseen.batches(model.originals(clean, prepared), distinct=True))
    unseen.require_some()
    copies, copied = _set_scores(model, unseen.copies(kinds))
    suspect = given.mean(0) > suspicion_line(given, attacked)
    named = np.array(sources)[suspect].tolist()

    def threshold(keep: np.ndarray, keep_copies: np.ndarray) -> float:
        by_kind = [copies[:, keep_copies][:, n :: len(kinds)] for n in range(len(kinds))]
        return thresholds.for_budget(given[:, keep], by_kind, [], fpr)

    both = threshold(np.ones_like(suspect), np.ones(len(copied), bool)), threshold(~suspect, ~np.isin(copied, named))
    recalls = ([float((scores > limit).mean()) for scores in attacked] for limit in both)
    suspects = worth_telling(named, given.mean(0)[suspect], *recalls) if named else None
    dropped = len(named) if suspects and drop_suspects else 0
    origin = {
        "recalibrated_on": hashlib.sha256(b"".join(sorted(unseen.digests))).hexdigest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "note": None,
    }
    new = model.changed(
        threshold=both[bool(dropped)],
        budget=model.budget.model_copy(update={"fpr": fpr, "clean_images": len(sources) - dropped, "dropped": dropped}),
        lineage=model.lineage.model_copy(update=origin),
        attack_scores=attack_scores,
        clean_scores=quantiles(given.ravel(), len(sources)),
        validation=None,
        test=None,
    )
    return Recalibration(new, suspects and suspects.model_copy(update={"dropped": drop_suspects}), unseen.left_out)


def _set_scores(model: Sipts, batches: Iterable[Batch]) -> tuple[Scores, list[str]]:
    """By set and image, and the images' names."""
    scores = [np.empty((0, len(model.sets)), np.float32)]
    sources: list[str] = []
    for batch, rows in map_images(lambda stacks: model.scorer.set_scores(*stacks).T, batches):
        assert isinstance(batch, Batch)
        scores.append(rows)
        sources += batch.sources
    return np.concatenate(scores).T, sources
