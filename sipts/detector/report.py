"""Measuring a SIPTS. Every image meets every set, so no figure depends on the key."""

from collections.abc import Iterator, Mapping

import numpy as np

from sipts import metrics
from sipts.detector.members import MemberScores, fuse
from sipts.detector.model import Sipts
from sipts.detector.records import Figures, Report
from sipts.detector.thread_loads import map_images
from sipts.errors import SiptsError
from sipts.images.batch import Batch, Unreadable
from sipts.images.read import Skipped, Source

CHUNK = 2048


class VerdictCounts:
    """What a SIPTS made of one dataset, added up batch by batch."""

    def __init__(self, model: Sipts) -> None:
        self._model = model
        self.images = 0
        self.flagged = np.zeros(len(model.sets))
        self.named = np.zeros(len(model.attacks))
        self._scores: list[metrics.Scores] = []

    @property
    def rate(self) -> float:
        return float(self.flagged.mean() / self.images)

    @property
    def scores(self) -> metrics.Scores:
        """One score an image. The images take the sets in turn."""
        return np.concatenate(self._scores)

    def add(self, member_scores: MemberScores) -> "VerdictCounts":
        model, sets = self._model, self._model.scorer.sets
        for start in range(0, member_scores.shape[-1], CHUNK):
            logits, likeness = np.ascontiguousarray(member_scores[..., start : start + CHUNK])
            scores, images = fuse(logits, model.scorer.votes, sets), np.arange(logits.shape[2])
            flagged = scores > np.float64(model.threshold)
            for chosen, caught in zip(sets, flagged, strict=True):
                self.named += np.bincount(likeness[chosen].sum(0).argmax(0)[caught], minlength=len(self.named))
            self.flagged += flagged.sum(1)
            self._scores.append(scores[(self.images + images) % len(sets), images])
            self.images += len(images)
        return self


def make_report(model: Sipts, clean: VerdictCounts, attacks: Mapping[str, VerdictCounts]) -> Report:
    set_recalls = np.mean([counts.flagged / counts.images for counts in attacks.values()], axis=0)
    return Report(
        attacks={name: _figures(clean, counts) for name, counts in attacks.items()},
        clean_images=clean.images,
        fpr=clean.rate,
        fpr_interval=metrics.wilson(clean.rate, clean.images),
        mean_recall=set_recalls.mean(),
        worst_set_recall=set_recalls.min(),
        best_set_recall=set_recalls.max(),
        confusion={
            name: dict(zip(model.attacks, counts.named / max(counts.named.sum(), 1), strict=True))
            for name, counts in attacks.items()
        },
    )


def _figures(clean: VerdictCounts, attacked: VerdictCounts) -> Figures:
    area = metrics.auc(clean.scores, attacked.scores)
    return Figures(
        f1=metrics.balanced_f1(attacked.rate, clean.rate),
        precision=metrics.balanced_precision(attacked.rate, clean.rate),
        recall=attacked.rate,
        fpr=clean.rate,
        auc=area,
        recall_interval=metrics.wilson(attacked.rate, attacked.images),
        fpr_interval=metrics.wilson(clean.rate, clean.images),
        images=attacked.images,
        better_than_chance=metrics.beats_chance(area, clean.images, attacked.images),
    )


def judgeable(
    model: Sipts, images: Source, *, prepared: bool = False, skipped: Skipped | None = None
) -> Iterator[Batch]:
    """The images as the SIPTS takes them. One that it cannot judge is an error, never a clean or a caught image."""
    for item in model.read(images, prepared=prepared, skipped=skipped):
        if isinstance(item, Unreadable):
            raise SiptsError(f"{item.source}: {item.error}")
        yield item


def evaluate(
    model: Sipts,
    clean: Source,
    attacks: Mapping[str, Source],
    *,
    prepared: bool = False,
    skipped: Skipped | None = None,
) -> Report:
    """Measure a SIPTS on any images. The attacks need not be those that it was fitted on."""
    if not attacks:
        raise SiptsError("Give at least one attack to evaluate.")

    def counted(images: Source) -> VerdictCounts:
        total, count = VerdictCounts(model), 0
        waiting: list[MemberScores] = []
        batches = judgeable(model, images, prepared=prepared, skipped=skipped)
        for _, rows in map_images(lambda stacks: model.scorer.member_scores(*stacks).T, batches):
            if count >= CHUNK:  # Images of mixed sizes come one by one, and tallying costs as much for few as for many.
                total.add(np.concatenate(waiting).T)
                waiting, count = [], 0
            waiting.append(rows)
            count += len(rows)
        return total.add(np.concatenate(waiting).T)

    return make_report(model, counted(clean), {name: counted(images) for name, images in attacks.items()})
