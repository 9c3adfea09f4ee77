"""Assembling a SIPTS from fitted candidates. Nothing here sees the test part."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sipts import fingerprints, sequences, tuning
from sipts.assembly import thresholds
from sipts.assembly.fitting import FittedCandidates
from sipts.assembly.pool import choose_pool, coverage
from sipts.assembly.sets import choose_sets
from sipts.candidates import parse_candidate
from sipts.detector.accepted import Accepted
from sipts.detector.members import Logits, Member, MemberScores, Sets, fuse
from sipts.detector.model import Sipts
from sipts.detector.records import Budget, Lineage, Report
from sipts.detector.report import VerdictCounts, make_report
from sipts.errors import SiptsError
from sipts.metrics import Scores
from sipts.roles import ImageRoles
from sipts.settings import Settings


@dataclass(frozen=True)
class PoolChoices:
    """What the user asks of the pool: candidates that must be in it or not, and the set size."""

    pin: Collection[str] = ()
    exclude: Collection[str] = ()
    set_size: int | None = None


@dataclass(frozen=True)
class FittedOn:
    """What a SIPTS keeps of its job."""

    accepted: Accepted
    lineage: Lineage


@dataclass(frozen=True)
class _Pool:
    """Some of the fitted candidates, their votes, and the sets among them."""

    members: list[int]
    votes: NDArray[np.bool_]
    sets: Sets
    covering: int
    uncovered: list[int]

    def scores(self, logits: Logits) -> Scores:
        return fuse(np.ascontiguousarray(logits[self.members]), self.votes, self.sets)


def assemble(
    fitted: FittedCandidates,
    job: FittedOn,
    choices: PoolChoices,
    on_reserve: Callable[[Sequence[Member]], Logits] | None,
) -> Sipts:
    """`on_reserve` gives members' log odds on the clean images that are kept for the threshold, if there are any."""
    settings, images = job.lineage.settings, fitted.images
    pool = _select(fitted, settings, choices)
    members = [
        fitted.members[m].model_copy(update={"covers": tuple(np.compress(votes, fitted.attacks).tolist())})
        for m, votes in zip(pool.members, pool.votes, strict=True)
    ]
    scores = pool.scores(fitted.logits)
    attacked = [scores[:, images.as_given(attack)] for attack in images.attacks]
    if settings.best_f1:
        clean = scores[:, images.clean]
        threshold = thresholds.for_best_f1(clean, attacked)
    else:
        unbiased = scores if on_reserve else _nested_scores(fitted, settings, choices, len(pool.sets))
        clean = fuse(on_reserve(members), pool.votes, pool.sets) if on_reserve else unbiased[:, images.clean]
        processed = [unbiased[:, copies] for copies in images.copies().values()]
        threshold = thresholds.for_budget(clean, processed, attacked, settings.fpr)

    filters = {name for member in members for name in sequences.names(member.sequence)}
    model = Sipts(
        method=settings.method,
        accepted=job.accepted,
        attacks=fitted.attacks,
        families=tuple((attack,) for attack in fitted.attacks),
        members=tuple(members),
        plugins=fingerprints.of_plugins(filters, {member.features for member in members}),
        sets=pool.sets.tolist(),
        covering_sets=pool.covering,
        uncovered=tuple(fitted.attacks[a] for a in pool.uncovered),
        threshold=threshold,
        budget=Budget(
            fpr=None if settings.best_f1 else settings.fpr, clean_images=clean.shape[1], tolerant=settings.tolerant
        ),
        key=secrets.token_hex(32),
        lineage=job.lineage,
    )
    validation = report_on(model, fitted.scores[:, pool.members], images)
    return model.changed(validation=validation, families=_families(validation))


def report_on(model: Sipts, scores: MemberScores, images: ImageRoles) -> Report:
    counts = {label: VerdictCounts(model).add(scores[..., images.as_given(label)]) for label in (None, *model.attacks)}
    return make_report(model, counts[None], {attack: counts[attack] for attack in model.attacks})


def _select(fitted: FittedCandidates, settings: Settings, choices: PoolChoices) -> _Pool:
    pinned, excluded = (_numbers(fitted, names, settings) for names in (choices.pin, choices.exclude))
    if both := pinned & excluded:
        raise SiptsError(f"'{fitted.members[min(both)].name}' is both pinned and excluded.")
    if len(excluded) == len(fitted.members):
        raise SiptsError("Every sequence is excluded, so there is nothing to assemble.")
    fpr = fitted.images.harmless_budget(tuning.BEST_F1_FPR if settings.best_f1 else settings.fpr)
    pool = choose_pool(fitted, pinned, set(range(len(fitted.members))) - excluded)
    votes, uncovered = coverage(fitted, pool, fpr)
    chosen = choose_sets(
        fitted.logits[pool], votes, fitted.images, fpr, [pool.index(m) for m in sorted(pinned)], choices.set_size
    )
    if chosen is None:
        raise SiptsError(f"No set of {choices.set_size} of these {len(pool)} members covers every attack.")
    used, sets = np.unique(chosen.sets, return_inverse=True)
    return _Pool([pool[m] for m in used], votes[used], sets.reshape(chosen.sets.shape), chosen.covering, uncovered)


def _numbers(fitted: FittedCandidates, typed: Collection[str], settings: Settings) -> set[int]:
    known = {member.name: number for number, member in enumerate(fitted.members)}
    names = {parse_candidate(text, settings.method).name for text in typed}
    if missing := names - known.keys():
        raise SiptsError(f"'{min(missing)}' is not among the candidate sequences.")
    return {known[name] for name in names}


def _nested_scores(fitted: FittedCandidates, settings: Settings, choices: PoolChoices, draws: int) -> Scores:
    """Each fold's scores under a selection made without it. Choosing on an image makes its score look too good."""
    scores = np.empty((draws, len(fitted.images)), np.float32)
    for held in fitted.images.by_fold():
        pool = _select(fitted.only(~held), settings, PoolChoices(choices.pin, choices.exclude))
        scores[:, held] = pool.scores(fitted.logits[..., held])[np.arange(draws) % len(pool.sets)]
    return scores


def _families(report: Report) -> tuple[tuple[str, ...], ...]:
    family = {attack: frozenset([attack]) for attack in report.attacks}
    for attack, names in report.confusion.items():
        for other in (name for name, share in names.items() if share >= tuning.CONFUSED_ATTACKS):
            joined = family[attack] | family[other]
            family.update(dict.fromkeys(joined, joined))
    return tuple(dict.fromkeys(tuple(name for name in family if name in group) for group in family.values()))
