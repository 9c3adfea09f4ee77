"""Assembling a SIPTS from a study. Nothing here sees the test part."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
from numpy.typing import NDArray

from sipts.assembly import thresholds
from sipts.assembly.pool import choose_pool, coverage
from sipts.assembly.sets import choose_sets
from sipts.assembly.study import Study
from sipts.detector.members import Logits, Member, Opinions, Sets, fuse
from sipts.detector.model import Sipts
from sipts.detector.records import Budget, Lineage, Report
from sipts.detector.report import Tally, make_report
from sipts.engine.plan import Plan
from sipts.errors import SiptsError
from sipts.images.split import FOLDS
from sipts.metrics import Scores
from sipts.sequences import canonical
from sipts.settings import Settings

CONFUSED = 0.2
"""Two attacks are one family if either is given the other's name this often."""

BEST_F1_FPR = 0.03
"""Where there is no budget, members and sets are compared at about the rate that the best F1 tends to have."""


@dataclass(frozen=True)
class Wishes:
    """What the user asks of the pool: sequences that must be in it or not, and the set size."""

    pin: Collection[str] = ()
    exclude: Collection[str] = ()
    set_size: int | None = None


@dataclass(frozen=True)
class _Team:
    """Some of a study's members, their votes, and the sets among them."""

    pool: list[int]
    votes: NDArray[np.bool_]
    sets: Sets
    covering: int
    uncovered: list[int]

    def scores(self, logits: Logits) -> Scores:
        return fuse(np.ascontiguousarray(logits[self.pool]), self.votes, self.sets)


def assemble(
    study: Study, plan: Plan, settings: Settings, wishes: Wishes, on_reserve: Callable[[Sequence[Member]], Logits]
) -> Sipts:
    """`on_reserve` gives members' log odds on the plan's reserve of clean images."""
    team, sample = _select(study, settings, wishes), study.sample
    members = [
        study.members[m].model_copy(update={"covers": tuple(np.compress(votes, study.attacks).tolist())})
        for m, votes in zip(team.pool, team.votes, strict=True)
    ]
    scores = team.scores(study.logits)
    attacked = [scores[:, sample.attacked(a)] for a in range(sample.attacks)]
    if settings.best_f1:
        clean = scores[:, sample.clean]
        threshold = thresholds.for_best_f1(clean, attacked)
    else:
        unbiased = scores if plan.reserve else _nested_scores(study, settings, wishes, len(team.sets))
        clean = fuse(on_reserve(members), team.votes, team.sets) if plan.reserve else unbiased[:, sample.clean]
        threshold = thresholds.for_budget(clean, [unbiased[:, k] for k in sample.kinds], attacked, settings.fpr)

    sizes = [dataset.sizes for dataset in plan.datasets]
    least = sorted([min(s.min_height for s in sizes), min(s.min_width for s in sizes)])
    most = sorted([max(s.max_height for s in sizes), max(s.max_width for s in sizes)])
    model = Sipts(
        method=settings.method,
        channels=plan.channels,
        short_side=(least[0], most[0]),
        long_side=(least[1], most[1]),
        attacks=study.attacks,
        families=tuple((attack,) for attack in study.attacks),
        members=tuple(members),
        sets=team.sets.tolist(),
        covering_sets=team.covering,
        uncovered=tuple(study.attacks[a] for a in team.uncovered),
        threshold=threshold,
        budget=Budget(
            fpr=None if settings.best_f1 else settings.fpr, clean_images=clean.shape[1], tolerant=settings.tolerant
        ),
        key=secrets.token_hex(32),
        lineage=Lineage(
            code_version=version("sipts"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=settings,
            clean=plan.clean.digest,
            attacks={name: dataset.digest for name, dataset in plan.attacks.items()},
        ),
    )
    validation = report_on(model, study.opinions[:, team.pool], sample.sets)
    return model.changed(validation=validation, families=_families(validation))


def report_on(model: Sipts, opinions: Opinions, sets: NDArray[np.int64]) -> Report:
    """The report on images of which `sets` says, as in a Sample, which are clean and which are each attack."""
    clean, *attacks = (Tally(model).add(opinions[..., sets == n]) for n in range(len(model.attacks) + 1))
    return make_report(model, clean, dict(zip(model.attacks, attacks, strict=True)))


def _select(study: Study, settings: Settings, wishes: Wishes) -> _Team:
    pinned, excluded = _numbers(study, wishes.pin), _numbers(study, wishes.exclude)
    if both := pinned & excluded:
        raise SiptsError(f"'{study.members[min(both)].sequence}' is both pinned and excluded.")
    if len(excluded) == len(study.members):
        raise SiptsError("Every sequence is excluded, so there is nothing to assemble.")
    fpr = study.sample.harmless_budget(BEST_F1_FPR if settings.best_f1 else settings.fpr)
    pool = choose_pool(study, pinned, set(range(len(study.members))) - excluded)
    votes, uncovered = coverage(study, pool, fpr)
    choice = choose_sets(
        study.logits[pool], votes, study.sample, fpr, [pool.index(m) for m in sorted(pinned)], wishes.set_size
    )
    if choice is None:
        raise SiptsError(f"No set of {wishes.set_size} of these {len(pool)} members covers every attack.")
    used, sets = np.unique(choice.sets, return_inverse=True)
    return _Team([pool[m] for m in used], votes[used], sets.reshape(choice.sets.shape), choice.covering, uncovered)


def _numbers(study: Study, wanted: Collection[str]) -> set[int]:
    known = {member.sequence: number for number, member in enumerate(study.members)}
    if missing := {canonical(sequence) for sequence in wanted} - known.keys():
        raise SiptsError(f"'{min(missing)}' is not among the candidate sequences.")
    return {known[canonical(sequence)] for sequence in wanted}


def _nested_scores(study: Study, settings: Settings, wishes: Wishes, draws: int) -> Scores:
    """Each fold's scores under a selection made without it. Choosing on an image makes its score look too good."""
    scores = np.empty((draws, len(study.sample.sets)), np.float32)
    for held in (study.sample.folds == fold for fold in range(FOLDS)):
        team = _select(study.only(~held), settings, Wishes(wishes.pin, wishes.exclude))
        scores[:, held] = team.scores(study.logits[..., held])[np.arange(draws) % len(team.sets)]
    return scores


def _families(report: Report) -> tuple[tuple[str, ...], ...]:
    family = {attack: frozenset([attack]) for attack in report.attacks}
    for attack, names in report.confusion.items():
        for other in (name for name, share in names.items() if share >= CONFUSED):
            joined = family[attack] | family[other]
            family.update(dict.fromkeys(joined, joined))
    return tuple(dict.fromkeys(tuple(name for name in family if name in group) for group in family.values()))
