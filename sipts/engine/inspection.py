"""Looking inside: what a sequence does to an image, how it scores the training images, and why a verdict fell."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts import metrics, sequences
from sipts.assembly import thresholds
from sipts.assembly.fitting import FittedCandidates
from sipts.detector.model import Sipts, Verdict
from sipts.detector.voting_teams import Voting
from sipts.engine.plan import Plan
from sipts.features import FEATURE_SETS
from sipts.images.batch import Batch, Pixels, Unreadable
from sipts.images.chunks import Blobs
from sipts.images.dataset import Dataset, column, image_at
from sipts.kernels import to_pixels, to_planes
from sipts.metrics import Scores
from sipts.settings import Settings

BINS = 40
ROC_POINTS = 400
MAX_GAIN = 64


def filter_steps(features: str, sequence: str, image: Pixels) -> list[Pixels]:
    """An H×W×C image as a feature set reads it, and then after each filter."""
    first = FEATURE_SETS[features].view(to_planes(image[None]))
    after = itertools.accumulate(sequences.parse(sequence), lambda images, step: step.apply(images), initial=first)
    return [to_pixels(planes)[0] for planes in after]


def differences(staged: Sequence[Sequence[Pixels]]) -> tuple[list[Pixels], int]:
    """The difference image of each list of stages, and the gain that brightens them. They share it, so they compare."""
    plain = [np.abs(images[0].astype(np.int16) - images[-1]) for images in staged]
    bright = max(np.percentile(difference, 97) for difference in plain)  # A few strong edges may saturate.
    gain = int(np.clip(np.ceil(255 / max(bright, 1)), 1, MAX_GAIN))
    return [np.minimum(difference * gain, 255).astype(np.uint8) for difference in plain], gain


@dataclass(frozen=True)
class Pair:
    clean: Pixels
    attacked: Pixels
    related: bool
    """Whether the attacked image is known to have been made from the clean one."""


def example(blobs: Blobs, plan: Plan, attack: str, number: int) -> Pair:
    """An attacked training image with its original, or else with some clean one. Numbers wrap round."""
    sample, attacked = plan.roles(blobs, plan.sample), plan.attacks[attack]
    theirs = sample.positions[sample.as_given(attack)]
    ours, position = sample.positions[sample.clean], int(theirs[number % len(theirs)])
    original = column(blobs, attacked, "original")["original"][position]
    matches = (
        np.flatnonzero(column(blobs, plan.clean, "digest")["digest"] == original) if original else np.empty(0, int)
    )
    # Datasets are often stored class by class, so the clean image as far along tends to be alike.
    partner = int(matches[0] if len(matches) else ours[number % len(theirs) * len(ours) // len(theirs)])
    (_, clean), (_, changed) = as_judged(blobs, plan, plan.clean, partner), as_judged(blobs, plan, attacked, position)
    return Pair(clean, changed, len(matches) > 0)


def as_judged(blobs: Blobs, plan: Plan, dataset: Dataset, position: int) -> tuple[str, Pixels]:
    """The name of one of a job's images, and its pixels after the pipeline."""
    source, image = image_at(blobs, dataset, position)
    [judged] = plan.groups[0].images(image[None], np.array([position]), plan.channels)
    return source, judged


@dataclass(frozen=True)
class Scored:
    """One dataset's training images: where each lies in its dataset, and its out-of-fold score."""

    positions: NDArray[np.int64]
    scores: Scores

    def __len__(self) -> int:
        return len(self.scores)

    def worst(self, wrong: NDArray[np.bool_], highest: bool) -> list[tuple[int, float]]:
        pairs = zip(self.positions[wrong].tolist(), self.scores[wrong].tolist(), strict=True)
        return sorted(pairs, key=lambda pair: pair[1], reverse=highest)


@dataclass(frozen=True)
class Inspection:
    """One sequence alone on one attack. Every figure is out of fold, and none reads the test part."""

    clean: Scored
    attacked: Scored
    threshold: float

    @property
    def false_alarms(self) -> list[tuple[int, float]]:
        """The position and score of each clean image that is flagged, the worst first."""
        return self.clean.worst(self.clean.scores > self.threshold, highest=True)

    @property
    def misses(self) -> list[tuple[int, float]]:
        return self.attacked.worst(self.attacked.scores <= self.threshold, highest=False)

    @property
    def fpr(self) -> float:
        return len(self.false_alarms) / len(self.clean)

    @property
    def recall(self) -> float:
        return 1 - len(self.misses) / len(self.attacked)

    @property
    def best_f1(self) -> float:
        return metrics.best_f1(self.clean.scores, self.attacked.scores)

    @property
    def auc(self) -> float:
        return metrics.auc(self.clean.scores, self.attacked.scores)

    @property
    def better_than_chance(self) -> bool:
        return metrics.beats_chance(self.auc, len(self.clean), len(self.attacked))

    def roc(self) -> list[tuple[float, float]]:
        """False-positive rates and recalls, thinned to what a chart can show."""
        points = np.column_stack(metrics.roc(self.clean.scores, self.attacked.scores))
        return [(x, y) for x, y in points[np.unique(np.linspace(0, len(points) - 1, ROC_POINTS).astype(int))].tolist()]

    def histograms(self) -> tuple[list[float], list[list[float]]]:
        """Common edges, and each bin's share of the clean and of the attacked images. Outliers join the end bins."""
        sides = self.clean.scores, self.attacked.scores
        marks = [self.threshold, *(mark for scores in sides for mark in np.percentile(scores, [1, 99]))]
        edges = np.histogram_bin_edges(marks, BINS)
        shares = [np.histogram(s.astype(float).clip(edges[0], edges[-1]), edges)[0] / len(s) for s in sides]
        return edges.tolist(), [share.tolist() for share in shares]


def inspect(fitted: FittedCandidates, settings: Settings, name: str, attack: str) -> Inspection:
    """The threshold follows the settings' rule, as a SIPTS's does."""
    sample, number = fitted.images, fitted.attacks.index(attack)
    logits = fitted.logits[[member.name for member in fitted.members].index(name), number]
    clean, attacked = (Scored(sample.positions[m], logits[m]) for m in (sample.clean, sample.as_given(attack)))
    if settings.best_f1:
        threshold = thresholds.for_best_f1(clean.scores[None], [attacked.scores[None]])
    else:
        processed = [logits[kind][None] for kind in sample.copies().values()]
        threshold = thresholds.for_budget(clean.scores[None], processed, [attacked.scores[None]], settings.fpr)
    return Inspection(clean, attacked, threshold)


@dataclass(frozen=True)
class TeamVote:
    catches: tuple[str, ...]
    voters: list[str]
    """Those that were drawn."""
    score: float


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    stages: dict[str, list[Pixels]]
    """For each sequence that was drawn, the image before and after each filter."""
    teams: list[TeamVote]
    """The highest first. Its score is the verdict's."""


def explain(model: Sipts, image: Batch | Unreadable) -> Explanation:
    """Of one prepared image. One that cannot be judged has only a verdict."""
    [verdict], [batch] = model.detect(image, prepared=True), model.read(image, prepared=True)
    if isinstance(batch, Unreadable):
        return Explanation(verdict, {}, [])
    draws = model.scorer.draw(batch.pixels)
    logits, drawn = model.scorer.member_scores(batch.pixels, draws=draws)[0], model.scorer.sets[draws]
    teams = [
        TeamVote(
            team.catches,
            [model.members[m].name for m in team.voters if m in drawn],
            Voting.of([team], len(model.members)).scores(logits, drawn).item(),
        )
        for team in model.teams
    ]
    members = (model.members[m] for m in drawn[0])
    stages = {member.sequence: filter_steps(member.features, member.sequence, batch.pixels[0]) for member in members}
    return Explanation(verdict, stages, sorted(teams, key=lambda team: -team.score))
