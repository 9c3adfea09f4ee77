"""Measuring a SIPTS. Every image meets every set, so no figure depends on the key."""

import os
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from sipts import metrics, tuning
from sipts.copies.processing import PROCESSING
from sipts.detector.members import MemberScores
from sipts.detector.model import Sipts
from sipts.detector.records import CleanFigures, Figures, ProcessedFigures, Report
from sipts.detector.seen import readable
from sipts.detector.share_among_threads import map_images
from sipts.errors import SiptsError
from sipts.images.batch import Batch
from sipts.images.files import printable
from sipts.images.read import Skipped, Source, is_image_file

AT_ONCE = 2048
OTHER_RATES = (0.001, 0.01, 0.05, 0.1)
QUANTILES = 200


class VerdictCounts:
    """What a SIPTS made of one dataset, added up batch by batch."""

    def __init__(self, model: Sipts) -> None:
        self._model = model
        self.images = 0
        self.flagged = np.zeros(len(model.sets))
        self.named = np.zeros(len(model.attacks))
        self._scores: list[metrics.Scores] = []
        self.processed: dict[str, VerdictCounts] = {}
        """The same for copies of its images, by kind of processing."""
        self.by_path: dict[str, VerdictCounts] = {}
        self.left_out = 0

    @property
    def rate(self) -> float:
        return float(self.flagged.mean() / self.images)

    @property
    def scores(self) -> metrics.Scores:
        """One score an image. The images take the sets in turn."""
        return np.concatenate(self._scores)

    def add(self, member_scores: MemberScores) -> "VerdictCounts":
        model, sets = self._model, self._model.scorer.sets
        for start in range(0, member_scores.shape[-1], AT_ONCE):
            logits, likeness = np.ascontiguousarray(member_scores[..., start : start + AT_ONCE])
            scores, images = model.scorer.voting.scores(logits, sets), np.arange(logits.shape[2])
            flagged = scores > np.float64(model.threshold)
            for chosen, caught in zip(sets, flagged, strict=True):
                self.named += np.bincount(likeness[chosen].sum(0).argmax(0)[caught], minlength=len(self.named))
            self.flagged += flagged.sum(1)
            self._scores.append(scores[(self.images + images) % len(sets), images])
            self.images += len(images)
        return self


def make_report(model: Sipts, clean: VerdictCounts, attacks: Mapping[str, VerdictCounts]) -> Report:
    mean = worst = best = None
    if attacks:
        set_recalls = np.mean([counts.flagged / counts.images for counts in attacks.values()], axis=0)
        mean, worst, best = set_recalls.mean(), set_recalls.min(), set_recalls.max()
    kinds = [kind for kind in PROCESSING.names() if kind in clean.processed]
    return Report(
        attacks={name: _figures(clean, counts) for name, counts in attacks.items()},
        clean_images=clean.images,
        fpr=clean.rate,
        fpr_interval=metrics.wilson(clean.rate, clean.images),
        clean_paths={
            path: CleanFigures(images=part.images, fpr=part.rate, fpr_interval=metrics.wilson(part.rate, part.images))
            for path, part in clean.by_path.items()
        },
        mean_recall=mean,
        worst_set_recall=worst,
        best_set_recall=best,
        confusion={
            name: dict(zip(model.attacks, counts.named / max(counts.named.sum(), 1), strict=True))
            for name, counts in attacks.items()
        },
        processing={kind: _processed_figures(kind, clean, attacks) for kind in kinds},
        fitted_images_left_out=sum(counts.left_out for counts in (clean, *attacks.values())),
    )


def _figures(clean: VerdictCounts, attacked: VerdictCounts) -> Figures:
    area = metrics.auc(clean.scores, attacked.scores)
    measurable = (rate for rate in OTHER_RATES if rate * clean.images >= 1)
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
        recall_at={f"{rate * 100:g}%": metrics.recall_at(clean.scores, attacked.scores, rate) for rate in measurable},
    )


def _processed_figures(kind: str, clean: VerdictCounts, attacks: Mapping[str, VerdictCounts]) -> ProcessedFigures:
    harmless = clean.processed[kind]
    attacked = {name: counts.processed[kind] for name, counts in attacks.items() if kind in counts.processed}
    return ProcessedFigures(
        fpr=harmless.rate,
        fpr_interval=metrics.wilson(harmless.rate, harmless.images),
        clean_images=harmless.images,
        recall={name: counts.rate for name, counts in attacked.items()},
        images={name: counts.images for name, counts in attacked.items()},
    )


def quantiles(scores: metrics.Scores, most: int = QUANTILES) -> tuple[float, ...]:
    """The scores themselves, or enough evenly spaced ones to give the share above any threshold."""
    count = min(len(scores), most, QUANTILES)
    return tuple(np.sort(scores)[(2 * np.arange(count) + 1) * len(scores) // (2 * count)].tolist())


def count_verdicts(
    model: Sipts, images: Source, copied: int = 0, *, prepared: bool = False, skipped: Skipped | None = None
) -> VerdictCounts:
    """On the images that it was not fitted on, and on so many of them after each kind of processing."""
    unseen, counts, kinds = model.unseen(prepared, copied), VerdictCounts(model), PROCESSING.names()
    paths = _several_paths(images)
    for path, source in paths.items() or [("", images)]:
        for scores in _member_scores(model, unseen.batches(model.originals(source, prepared, skipped))):
            counts.add(scores)
            if paths:
                counts.by_path.setdefault(path, VerdictCounts(model)).add(scores)
        if paths and path not in counts.by_path:
            raise SiptsError(f"{path}: the SIPTS was fitted on all of these images; give it others.")
    unseen.require_some()
    if copied:
        scores = np.concatenate(list(_member_scores(model, unseen.copies(kinds))), axis=-1)
        counts.processed = {
            kind: VerdictCounts(model).add(scores[..., n :: len(kinds)]) for n, kind in enumerate(kinds)
        }
    counts.left_out = unseen.left_out
    return counts


def _several_paths(images: Source) -> dict[str, Source]:
    """By name, if that is what they are. Single image files count as one path."""
    if not (isinstance(images, list | tuple) and all(isinstance(path, str | os.PathLike) for path in images)):
        return {}
    paths: dict[str, list[Source]] = {}
    for path in images:
        paths.setdefault("single files" if is_image_file(path) else printable(str(path)), []).append(path)
    return paths if len(paths) > 1 else {}


def _member_scores(model: Sipts, batches: Iterable[Batch]) -> Iterator[MemberScores]:
    """Many at a time: images of mixed sizes come one by one, and counting costs as much for few as for many."""
    waiting: list[MemberScores] = []
    count = 0
    for _, rows in map_images(lambda stacks: model.scorer.member_scores(*stacks).T, batches):
        if count >= AT_ONCE:
            yield np.concatenate(waiting).T
            waiting, count = [], 0
        waiting.append(rows)
        count += len(rows)
    if waiting:
        yield np.concatenate(waiting).T


def judgeable(model: Sipts, images: Source, *, prepared: bool = False) -> Iterator[Batch]:
    """The images as the SIPTS takes them. One that it cannot judge is an error, never a clean or a caught image."""
    return map(readable, model.read(images, prepared=prepared))


def evaluate(
    model: Sipts,
    clean: Source,
    attacks: Mapping[str, Source] | None = None,
    *,
    prepared: bool = False,
    skipped: Skipped | None = None,
) -> Report:
    """Measure a SIPTS on any images, leaving out those that it was fitted on. The attacks may be new to it."""

    def counted(images: Source, copied: int) -> VerdictCounts:
        return count_verdicts(model, images, copied, prepared=prepared, skipped=skipped)

    harmless = counted(clean, tuning.REPORTED_CLEAN_COPIES)
    attacked = {name: counted(images, tuning.REPORTED_ATTACKED_COPIES) for name, images in (attacks or {}).items()}
    return make_report(model, harmless, attacked)
