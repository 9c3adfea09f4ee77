"""From a SIPTS, a classifier and clean images to a robustness report, and a dataset of the images that got through."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.classifier import Classifier, Numbers, logits, require_gradients, standardise, to_floats
from sipts.attacks.clean_images import CleanImages, check_outside, look_over
from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.originals import Originals
from sipts.detector.model import Sipts
from sipts.errors import SiptsError
from sipts.images.batch import Pixels, digest, with_channels
from sipts.kernels import to_pixels, to_planes
from sipts.pipeline import Pipeline
from sipts.redteam.attackers import ATTACKERS, Attacker
from sipts.redteam.best_images import BestImages
from sipts.redteam.gradient_descent import ROUND, attack
from sipts.redteam.guarded_classifier import GuardedClassifier
from sipts.redteam.perturbation_styles import STYLES
from sipts.redteam.report import FiguresByImage, RobustnessReport
from sipts.redteam.surrogate import differentiable_members

BUDGETS = (1, 2, 4, 8, 16, 32, 64, 128)
STEPS = ROUND * len(STYLES)

Paths = str | Path | Sequence[str | Path]


def assess(
    model: Sipts,
    classifier: Classifier,
    clean: Paths,
    *,
    prepared: bool = False,
    out: Path | None = None,
    limit: int = 64,
    steps: int = STEPS,
    budgets: Sequence[int] = BUDGETS,
    attackers: Sequence[Attacker] = ATTACKERS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> RobustnessReport:
    """Set thresholds on all the clean images, and attack `limit` of them, drawn at random.

    Unless they are `prepared`, each is perturbed at its own size, through the SIPTS's pipeline or else the one that the
    classifier came with. `budgets` are in grey levels, and each gets `steps` steps. Evasive images, if there are any,
    go to the zip `out`.
    """
    budgets, classifier = sorted(set(budgets)), standardise(classifier)
    _check_request(clean, out, limit, steps, budgets, seed)
    without_gradients = len(model.members) - len(differentiable_members(model))
    pipeline, images = (None, look_over(clean)) if prepared else _choose_pipeline(model, classifier.pipeline, clean)
    labels, channels = _true_classes(classifier, images), images.specimens[0].shape[-1]
    guarded = GuardedClassifier.with_thresholds_from(clean, model.changed(pipeline=pipeline), classifier, channels)
    if channels < model.channels:
        raise SiptsError("every clean image is grey, and this SIPTS was fitted on colour images")
    chosen = np.random.default_rng(seed).permutation(images.count) < limit
    classes = _classes_if_right(classifier, images, chosen, labels)
    if not (count := int((classes >= 0).sum())):
        raise SiptsError(f"the classifier is already wrong on all {chosen.sum()} chosen clean images")

    found: dict[str, list[FiguresByImage]] = {attacker.name: [] for attacker in attackers}

    def attack_all() -> Iterator[Example]:
        """Fills `found`. Evasive images are yielded as they come, since large ones would not all fit in memory."""
        done = 0
        for positions, pixels in _stacks(images, classes >= 0):
            planes = to_planes(with_channels(pixels, model.channels))
            for attacker in attackers:
                progress(done, count * len(attackers))
                best = BestImages(guarded, planes, classes[positions], len(budgets))
                attack(attacker, best, budgets, steps, seed)
                chances = best.chances().transpose(2, 0, 1, 3)
                found[attacker.name].append(FiguresByImage(chances, best.fooled.T, best.rms_change))
                yield from _examples(best, positions, attacker) if out else ()
                done += len(pixels)
        progress(done, done)

    evasive = attack_all()
    if (first := next(evasive, None)) and out:
        write_dataset(out, itertools.chain([first], evasive), pipeline)

    figures = {name: FiguresByImage.joined(parts) for name, parts in found.items()}
    return RobustnessReport(
        clean_images=images.count,
        images=count,
        labelled=labels is not None,
        pipeline=pipeline,
        pipeline_of=None if pipeline is None else "sipts" if model.pipeline else "classifier",
        members_without_gradients=without_gradients,
        steps=-(-steps // ROUND) * ROUND,
        budgets=tuple(budgets),
        levels=guarded.thresholds,
        attackers={name: own.summary(budgets, guarded.thresholds) for name, own in figures.items()},
        best=FiguresByImage.best_of(list(figures.values())).summary(budgets, guarded.thresholds),
    )


def _check_request(clean: Paths, out: Path | None, limit: int, steps: int, budgets: Sequence[int], seed: int) -> None:
    if out and (out.suffix.lower() != ".zip" or out.is_dir() or not out.parent.is_dir()):
        raise SiptsError(f"{out}: the output should be a .zip file in a folder that exists")
    if out:
        check_outside(out, clean)
    if not budgets or budgets[0] < 1 or budgets[-1] > 255:
        raise SiptsError(f"budgets should be from 1 to 255 grey levels, not {budgets}")
    for name, value, least in (("limit", limit, 1), ("steps", steps, 1), ("seed", seed, 0)):
        if value < least:
            raise SiptsError(f"{name} should be at least {least}, not {value}")


def _choose_pipeline(model: Sipts, of_classifier: Pipeline | None, clean: Paths) -> tuple[Pipeline | None, CleanImages]:
    """The SIPTS's. One with none judges what the classifier sees, so the classifier's serves images that need it."""
    if model.pipeline or not of_classifier:
        return model.pipeline, look_over(clean, model.pipeline)
    images = look_over(clean, of_classifier)
    if all(size == of_classifier.prepared(*size) for size in images.original_sizes):
        return None, look_over(clean)
    for pixels in images.specimens:
        if problem := model.accepted.size_problem(*pixels.shape[1:3]):
            raise SiptsError(
                f"this SIPTS has no pipeline, and cannot judge an image after the classifier's: {problem}; "
                f"search again with the classifier's pipeline"
            )
    return of_classifier, images


def _true_classes(classifier: Classifier, images: CleanImages) -> Numbers | None:
    """Check that the classifier suits the images, and give the folders' numbers if they can be its classes."""
    answers = [logits(classifier, to_floats(pixels)) for pixels in images.specimens]
    require_gradients(classifier, to_floats(images.specimens[0]))
    return images.true_classes(answers[0].shape[1])


def _classes_if_right(
    classifier: Classifier, images: CleanImages, chosen: NDArray[np.bool_], labels: Numbers | None
) -> Numbers:
    """Each chosen image's class where the classifier is right, and otherwise −1. With no labels, it always is."""
    predicted = np.full(images.count, -1)
    for positions, originals in images.batches(chosen):
        predicted[positions] = logits(classifier, Originals(originals, images.pipeline).prepared).argmax(1)
    return predicted if labels is None else np.where(predicted == labels, predicted, -1)


def _stacks(images: CleanImages, chosen: NDArray[np.bool_]) -> Iterator[tuple[Numbers, Pixels]]:
    """The chosen originals and their positions, a few of one size at a time."""
    for positions, originals in images.batches(chosen):
        for shape in dict.fromkeys(map(np.shape, originals)):
            rows = [row for row, image in enumerate(originals) if image.shape == shape]
            yield positions[rows], np.stack([originals[row] for row in rows])


def _examples(best: BestImages, positions: Numbers, attacker: Attacker) -> Iterator[Example]:
    evasive, clean = (with_channels(to_pixels(x), best.guarded.channels) for x in (best.evasive, best.clean))
    for n in np.flatnonzero(np.isfinite(best.rms_change)):
        yield Example(f"{best.labels[n]}/{positions[n]}-{attacker.name}.png", evasive[n], digest(clean[n]))
