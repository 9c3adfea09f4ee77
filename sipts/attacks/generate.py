"""Turn a classifier and clean images into a dataset of one attack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sipts.attacks.batch_attack import Fate, attack_batch
from sipts.attacks.catalogue import PATTERNS, ConfiguredAttack, configure_attack
from sipts.attacks.checkpoint import Checkpoint
from sipts.attacks.classifier import (
    Classifier,
    Numbers,
    fingerprint,
    logits,
    require_gradients,
    standardise,
    to_floats,
)
from sipts.attacks.clean_images import CleanImages, check_outside, look_over
from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.pattern_assignment import DEFAULT_COUNT, PatternSet, train_patterns
from sipts.errors import SiptsError
from sipts.images.batch import Pixels, digest
from sipts.images.read import Source
from sipts.pipeline import Pipeline

Progress = Callable[[int, int], None]
"""Is told how many are done, and of how many."""


@dataclass(frozen=True)
class AttackSummary:
    """What became of the clean images. Each is counted once, under its `Fate`."""

    attack: str
    eps: float | None
    targeted: bool
    labelled: bool
    """Whether the true classes were known. If not, the classifier's own predictions stood in for them."""
    misclassified: int
    resisted: int
    destroyed: int
    kept: int
    pipeline: Pipeline | None = None
    patterns: int = 0
    """How many universal perturbations or patches were trained."""

    @property
    def images(self) -> int:
        return self.misclassified + self.resisted + self.destroyed + self.kept

    @property
    def destruction_rate(self) -> float:
        """The share of successful attacks lost by rounding to 8 bits: the paper's equation 14."""
        return self.destroyed / max(1, self.destroyed + self.kept)


def generate(
    classifier: Classifier,
    clean: Source,
    attack: str,
    out: str | Path,
    *,
    labels: Any = None,
    pipeline: Pipeline | None = None,
    eps: float | str | None = None,
    targeted: bool = False,
    patterns: int | None = None,
    limit: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    pattern_progress: Progress | None = None,
) -> AttackSummary:
    """Attack the clean images, or `limit` of them drawn at random, and zip those that fool the classifier as saved.

    Each is perturbed at its own size, through `pipeline` or else the one that the classifier came with.
    Repeating an interrupted call resumes it.
    """
    configured, out, classifier = configure_attack(attack, eps, targeted), Path(out), standardise(classifier)
    _check_request(configured, clean, out, patterns, limit, seed)
    pipeline = pipeline or classifier.pipeline
    images = look_over(clean, pipeline, labels)
    class_count = _try_out(classifier, images, configured)
    classes = images.true_classes(class_count)
    order = np.random.default_rng(seed).permutation(images.count)
    total = min(limit or images.count, images.count)
    pattern_count = min(patterns or DEFAULT_COUNT, total) if configured.pattern_kind else 0
    settings = {
        "attack": configured.name,
        "eps": configured.eps,
        "targeted": targeted,
        "patterns": pattern_count,
        "pipeline": pipeline and pipeline.model_dump_json(),
        "limit": limit,
        "seed": seed,
        "classifier": fingerprint(classifier),
        "clean images": images.fingerprint,
    }

    pattern_set = None
    with _writing(out):
        checkpoint = Checkpoint.beside(out, settings)
        if pattern_count:
            report = pattern_progress or _ignore
            pattern_set = train_patterns(
                classifier, configured, images, order, pattern_count, class_count, seed, checkpoint, report
            )
    run, report, done = _Run(classifier, configured, pipeline, classes, pattern_set, seed), progress or _ignore, 0
    report(done, total)
    for positions, originals in images.batches(order < total):
        if not checkpoint.has(positions[0]):
            fates, examples = run.attack_images(positions, originals)
            with _writing(out):
                checkpoint.save(positions[0], fates, examples)
        done += len(positions)
        report(done, total)

    fates = checkpoint.fates()
    counts = {fate.name.lower(): int(np.sum(fates == fate)) for fate in Fate}
    known = classes is not None
    summary = AttackSummary(
        configured.name, configured.eps, targeted, known, **counts, pipeline=pipeline, patterns=pattern_count
    )
    _finish(out, checkpoint, summary)
    return summary


@dataclass(frozen=True)
class _Run:
    """What every batch of one run has in common."""

    classifier: Classifier
    attack: ConfiguredAttack
    pipeline: Pipeline | None
    classes: Numbers | None
    pattern_set: PatternSet | None
    seed: int

    def attack_images(self, positions: Numbers, originals: list[Pixels]) -> tuple[Numbers, list[Example]]:
        # A generator for each batch, so that a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([self.seed, positions[0]])
        numbers = self.pattern_set.numbers[positions] if self.pattern_set else np.zeros_like(positions)
        fates, examples = np.empty_like(positions), {}
        for number in np.unique(numbers):
            rows = np.flatnonzero(numbers == number)
            pattern = self.pattern_set.patterns[number] if self.pattern_set else None
            batch = attack_batch(
                self.classifier,
                pattern or self.attack,
                [originals[row] for row in rows],
                None if self.classes is None else self.classes[positions[rows]],
                rng,
                pipeline=self.pipeline,
                targeted=self.attack.targeted,
                target=pattern.target if pattern else None,
                jpeg_quality=self.attack.jpeg_quality,
            )
            fates[rows] = batch.fates
            for row, label, image in zip(rows, batch.labels, batch.images, strict=True):
                if fates[row] == Fate.KEPT:
                    name = f"{label}/{positions[row]}.png"
                    examples[row] = Example(name, image, digest(originals[row]), pattern.digest if pattern else None)
        return fates, [examples[row] for row in sorted(examples)]


def _check_request(
    attack: ConfiguredAttack, clean: Source, out: Path, patterns: int | None, limit: int | None, seed: int
) -> None:
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise SiptsError(f"{out}: the output should be a .zip file")
    check_outside(out, clean)
    if patterns is not None and not attack.pattern_kind:
        raise SiptsError(f"{attack.name} shares nothing between images; only {' and '.join(PATTERNS)} take patterns")
    for name, value in (("limit", limit), ("patterns", patterns)):
        if value is not None and value < 1:
            raise SiptsError(f"{name} should be at least 1, not {value}")
    if seed < 0:
        raise SiptsError(f"seed should be 0 or more, not {seed}")


def _try_out(classifier: Classifier, images: CleanImages, attack: ConfiguredAttack) -> int:
    """Check that the classifier suits every size of image and the attack, and count its classes."""
    answers = [logits(classifier, to_floats(pixels)) for pixels in images.specimens]
    if attack.needs_gradients:
        require_gradients(classifier, to_floats(images.specimens[0]))
    return answers[0].shape[1]


def _finish(out: Path, checkpoint: Checkpoint, summary: AttackSummary) -> None:
    with _writing(out):
        if summary.kept:
            write_dataset(out, checkpoint.examples(), summary.pipeline)
        checkpoint.remove()
    if not summary.kept:
        raise SiptsError(
            f"{summary.attack} left nothing to save: of {summary.images} images, {summary.misclassified} were already "
            f"misclassified, {summary.resisted} resisted and {summary.destroyed} were undone by rounding to 8 bits"
        )


def _ignore(done: int, total: int) -> None:
    pass


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SiptsError(f"cannot write {out}: {error.strerror}") from error
