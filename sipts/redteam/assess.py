"""From a SIPTS, a classifier and clean images to a robustness report, and a dataset of the images that got through."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.classifier import Classifier, logits, require_gradients, standardise, to_floats
from sipts.attacks.clean_images import CleanImages, look_over
from sipts.attacks.dataset import Example, write_dataset
from sipts.detector.model import Sipts
from sipts.errors import SiptsError
from sipts.images.batch import Pixels, digest, with_channels
from sipts.kernels import to_pixels, to_planes
from sipts.redteam.attackers import ATTACKERS, Attacker
from sipts.redteam.descent import ROUND, attack
from sipts.redteam.records import Records
from sipts.redteam.referee import Referee
from sipts.redteam.report import Outcome, Robustness
from sipts.redteam.styles import STYLES
from sipts.redteam.surrogate import differentiable_members

BUDGETS = (1, 2, 4, 8, 16, 32, 64, 128)
STEPS = ROUND * len(STYLES)

Numbers = NDArray[np.int64]


def assess(
    model: Sipts,
    classifier: Classifier,
    clean: str | Path,
    *,
    out: Path | None = None,
    limit: int = 64,
    steps: int = STEPS,
    budgets: Sequence[int] = BUDGETS,
    attackers: Sequence[Attacker] = ATTACKERS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Robustness:
    """Set thresholds on all the clean images, and attack `limit` of them, drawn at random.

    `budgets` are in grey levels, and each gets `steps` steps. Evasive images, if there are any, go to the zip `out`.
    """
    budgets = sorted(set(budgets))
    _check_request(Path(clean), out, limit, steps, budgets, seed)
    without_gradients = len(model.members) - len(differentiable_members(model))
    images = look_over(Path(clean))
    classifier = standardise(classifier)
    labels = _true_classes(classifier, images)
    referee = Referee.of(model, classifier, images.specimens[0].shape[-1], Path(clean))
    if referee.channels < model.channels:
        raise SiptsError(f"{clean}: every image is grey, and this SIPTS was fitted on colour images")
    chosen = np.random.default_rng(seed).permutation(images.count) < limit
    targets = list(_classified_rightly(classifier, images, chosen, labels))
    if not targets:
        raise SiptsError(f"{clean}: the classifier is already wrong on all {chosen.sum()} chosen images")

    found: dict[str, list[Outcome]] = {attacker.name: [] for attacker in attackers}
    evasive: list[Example] = []
    done, count = 0, sum(len(pixels) for _, pixels, _ in targets)
    for positions, pixels, classes in targets:
        for attacker in attackers:
            progress(done, count * len(attackers))
            records = Records(referee, to_planes(with_channels(pixels, model.channels)), classes, len(budgets))
            attack(attacker, records, budgets, steps, seed)
            chances = records.chances().transpose(2, 0, 1, 3)
            found[attacker.name].append(Outcome(chances, records.fooled.T, records.distortion))
            evasive += _examples(records, positions, attacker) if out else ()
            done += len(pixels)
    progress(done, done)
    if out and evasive:
        write_dataset(out, evasive)

    outcomes = {name: Outcome.joined(parts) for name, parts in found.items()}
    return Robustness(
        clean_images=images.count,
        images=count,
        labelled=labels is not None,
        members_without_gradients=without_gradients,
        steps=-(-steps // ROUND) * ROUND,
        budgets=tuple(budgets),
        levels=referee.levels,
        attackers={name: outcome.result(budgets, referee.levels) for name, outcome in outcomes.items()},
        best=Outcome.best_of(list(outcomes.values())).result(budgets, referee.levels),
    )


def _check_request(clean: Path, out: Path | None, limit: int, steps: int, budgets: Sequence[int], seed: int) -> None:
    if out and (out.suffix.lower() != ".zip" or out.is_dir() or not out.parent.is_dir()):
        raise SiptsError(f"{out}: the output should be a .zip file in a folder that exists")
    if out and out.resolve().is_relative_to(clean.resolve()):
        raise SiptsError(f"{out}: the output should lie outside the clean images")
    if not budgets or budgets[0] < 1 or budgets[-1] > 255:
        raise SiptsError(f"budgets should be from 1 to 255 grey levels, not {budgets}")
    for name, value, least in (("limit", limit, 1), ("steps", steps, 1), ("seed", seed, 0)):
        if value < least:
            raise SiptsError(f"{name} should be at least {least}, not {value}")


def _true_classes(classifier: Classifier, images: CleanImages) -> Numbers | None:
    """Check that the classifier suits the images, and give the folders' numbers if they can be its classes."""
    answers = [logits(classifier, to_floats(pixels)) for pixels in images.specimens]
    require_gradients(classifier, to_floats(images.specimens[0]))
    return images.true_classes(answers[0].shape[1])


def _classified_rightly(
    classifier: Classifier, images: CleanImages, chosen: NDArray[np.bool_], labels: Numbers | None
) -> Iterator[tuple[Numbers, Pixels, Numbers]]:
    """Batches of positions, pixels and classes. Without labels, the classifier is taken to be right."""
    for positions, originals in images.batches(chosen):
        pixels = np.stack(originals)
        predicted = logits(classifier, to_floats(pixels)).argmax(1)
        right = predicted == (predicted if labels is None else labels[positions])
        if right.any():
            yield positions[right], pixels[right], predicted[right]


def _examples(records: Records, positions: Numbers, attacker: Attacker) -> Iterator[Example]:
    evasive, clean = (with_channels(to_pixels(x), records.referee.channels) for x in (records.evasive, records.clean))
    for n in np.flatnonzero(np.isfinite(records.distortion)):
        yield Example(f"{records.labels[n]}/{positions[n]}-{attacker.name}.png", evasive[n], digest(clean[n]))
