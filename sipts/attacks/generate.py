"""Turn a classifier and clean images into a dataset of one attack."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.catalogue import Choice, choose
from sipts.attacks.checkpoint import Checkpoint
from sipts.attacks.classifier import Classifier, fingerprint, logits, require_gradients, standardise, to_floats
from sipts.attacks.clean import Survey, batches, survey
from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.outcome import Fate, attack_batch
from sipts.errors import SiptsError
from sipts.images.batch import digest


@dataclass(frozen=True)
class Summary:
    """What became of the clean images. Each is counted once, under its `Fate`."""

    attack: str
    eps: float | None
    targeted: bool
    labelled: bool
    """Whether folders gave the true classes. If not, the classifier's own predictions stood in for them."""
    misclassified: int
    resisted: int
    destroyed: int
    kept: int

    @property
    def images(self) -> int:
        return self.misclassified + self.resisted + self.destroyed + self.kept

    @property
    def destruction_rate(self) -> float:
        """The share of successful attacks lost by rounding to 8 bits: the paper's equation 14."""
        return self.destroyed / max(1, self.destroyed + self.kept)


def generate(
    classifier: Classifier,
    clean: str | Path,
    attack: str,
    out: str | Path,
    *,
    eps: float | str | None = None,
    targeted: bool = False,
    limit: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Summary:
    """Attack the clean images, or `limit` of them drawn at random, and zip those that fool the classifier as saved.

    `progress` is told how many images are done, and of how many. Repeating an interrupted call resumes it.
    """
    choice, clean, out = choose(attack, eps, targeted), Path(clean), Path(out)
    _check_request(clean, out, limit, seed)
    images = survey(clean)
    classifier = standardise(classifier)
    class_count = _try_out(classifier, images, choice)
    labels = images.folder_classes
    if labels is not None and labels.max() >= class_count:
        labels = None  # The folders number something else, such as years.
    chosen = np.random.default_rng(seed).permutation(images.count) < (limit or images.count)
    settings = {
        "attack": choice.name,
        "eps": choice.eps,
        "targeted": targeted,
        "limit": limit,
        "seed": seed,
        "classifier": fingerprint(classifier),
        "clean images": images.fingerprint,
    }

    with _writing(out):
        checkpoint = Checkpoint.beside(out, settings)
    report = progress or (lambda done, total: None)
    done, total = 0, int(chosen.sum())
    report(done, total)
    for positions, pixels in batches(images, chosen):
        if not checkpoint.has(positions[0]):
            # A generator for each batch, so that a resumed run draws what an unbroken one would.
            rng = np.random.default_rng([seed, positions[0]])
            known = None if labels is None else labels[positions]
            outcome = attack_batch(classifier, choice, pixels, known, rng, targeted=targeted)
            examples = [
                Example(f"{outcome.labels[i]}/{positions[i]}.png", outcome.pixels[i], digest(pixels[i]))
                for i in np.flatnonzero(outcome.fates == Fate.KEPT)
            ]
            with _writing(out):
                checkpoint.save(positions[0], outcome.fates, examples)
        done += len(pixels)
        report(done, total)

    summary = _summarise(choice, labels is not None, checkpoint.fates())
    with _writing(out):
        if summary.kept:
            write_dataset(out, checkpoint.examples())
        checkpoint.remove()
    if not summary.kept:
        raise SiptsError(
            f"{choice.name} left nothing to save: of {summary.images} images, {summary.misclassified} were already "
            f"misclassified, {summary.resisted} resisted and {summary.destroyed} were undone by rounding to 8 bits"
        )
    return summary


def _check_request(clean: Path, out: Path, limit: int | None, seed: int) -> None:
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise SiptsError(f"{out}: the output should be a .zip file")
    if out.resolve().is_relative_to(clean.resolve()):
        raise SiptsError(f"{out}: the output should lie outside the clean images")
    if limit is not None and limit < 1:
        raise SiptsError(f"limit should be at least 1, not {limit}")
    if seed < 0:
        raise SiptsError(f"seed should be 0 or more, not {seed}")


def _try_out(classifier: Classifier, images: Survey, choice: Choice) -> int:
    """Check that the classifier suits every size of image and the attack, and count its classes."""
    answers = [logits(classifier, to_floats(pixels)) for pixels in images.specimens]
    if choice.needs_gradients:
        require_gradients(classifier, to_floats(images.specimens[0]))
    return answers[0].shape[1]


def _summarise(choice: Choice, labelled: bool, fates: NDArray[np.int64]) -> Summary:
    counts = {fate.name.lower(): int(np.sum(fates == fate)) for fate in Fate}
    return Summary(choice.name, choice.eps, choice.targeted, labelled, **counts)


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SiptsError(f"cannot write {out}: {error.strerror}") from error
