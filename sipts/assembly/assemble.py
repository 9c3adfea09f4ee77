"""Assembling a SIPTS from fitted candidates. Nothing here sees the test part."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sipts import fingerprints, sequences, tuning
from sipts.assembly import thresholds
from sipts.assembly.fitting import FittedCandidates
from sipts.assembly.selection import PoolChoices, Selection, select
from sipts.assembly.team_offsets import levelled
from sipts.detector.accepted_images import AcceptedImages
from sipts.detector.members import Logits, Member, MemberScores
from sipts.detector.model import Sipts
from sipts.detector.records import Budget, Lineage, Report
from sipts.detector.report import VerdictCounts, make_report
from sipts.image_roles import ImageRoles
from sipts.metrics import Scores
from sipts.settings import Settings


@dataclass(frozen=True)
class FittedOn:
    """What a SIPTS keeps of its job."""

    accepted: AcceptedImages
    seen: str
    lineage: Lineage


def assemble(
    fitted: FittedCandidates,
    job: FittedOn,
    choices: PoolChoices,
    on_reserve: Callable[[Sequence[Member]], Logits] | None,
) -> Sipts:
    """`on_reserve` gives members' log odds on the clean images that are kept for the threshold, if there are any."""
    settings, images = job.lineage.settings, fitted.images
    pool = select(fitted, settings, choices)
    members, logits = [fitted.members[m] for m in pool.members], fitted.logits[pool.members]
    if settings.best_f1:
        scores = pool.scores(logits)
        clean = scores[:, images.clean]
        threshold = thresholds.for_best_f1(clean, [scores[:, images.as_given(attack)] for attack in images.attacks])
    else:
        by_team = pool.scores_by_team(logits) if on_reserve else _nested_scores(fitted, settings, choices, pool)
        clean_by_team = pool.scores_by_team(on_reserve(members)) if on_reserve else by_team[..., images.clean]
        clean = clean_by_team.max(0)
        if pool.needs_levelling:
            pool = replace(pool, teams=levelled(pool.teams, by_team, clean_by_team, images, settings.fpr))
            threshold = tuning.SURE
        else:
            unbiased = by_team.max(0)
            processed = [unbiased[:, copies] for copies in images.copies().values()]
            attacked = [pool.scores(logits[..., images.as_given(attack)]) for attack in images.attacks]
            threshold = thresholds.for_budget(clean, processed, attacked, settings.fpr)

    filters = {name for member in members for name in sequences.names(member.sequence)}
    model = Sipts(
        method=settings.method,
        accepted=job.accepted,
        attacks=fitted.attacks,
        families=tuple((attack,) for attack in fitted.attacks),
        members=tuple(members),
        teams=tuple(pool.teams),
        plugins=fingerprints.of_plugins(filters, {member.features for member in members}),
        sets=pool.sets.tolist(),
        covering_sets=pool.covering,
        threshold=threshold,
        budget=Budget(
            fpr=None if settings.best_f1 else settings.fpr,
            clean_images=clean.shape[1],
            processing=tuple(images.copies()),
            dropped=len(fitted.dropped),
        ),
        key=secrets.token_hex(32),
        lineage=job.lineage,
        seen=job.seen,
        pipeline=settings.pipeline,
    )
    validation = report_on(model, fitted.scores[:, pool.members], images)
    return model.changed(validation=validation, families=_families(validation))


def report_on(model: Sipts, scores: MemberScores, images: ImageRoles) -> Report:
    counts = {label: VerdictCounts(model).add(scores[..., images.as_given(label)]) for label in (None, *model.attacks)}
    for label, as_given in counts.items():
        as_given.processed = {
            kind: VerdictCounts(model).add(scores[..., of]) for kind, of in images.copies(label).items()
        }
    return make_report(model, counts[None], {attack: counts[attack] for attack in model.attacks})


def _nested_scores(fitted: FittedCandidates, settings: Settings, choices: PoolChoices, pool: Selection) -> Scores:
    """By team and set: each fold's scores under a selection made without it. Choosing on an image flatters its score.

    A team keeps its own scores where that selection has no team of the same kind for its first target.
    """
    by_team, draws = pool.scores_by_team(fitted.logits[pool.members]), np.arange(len(pool.sets))
    for held in fitted.images.by_fold():
        other = select(fitted.only(~held), settings, choices, or_nearest_size=True)
        scores = other.scores_by_team(fitted.logits[other.members][..., held])
        for own, team in zip(by_team, pool.teams, strict=True):
            if (found := other.team_for(team.catches[0])) and found[1] == pool.rules[team.voters[0]]:
                own[:, held] = scores[found[0], draws % len(other.sets)]
    return by_team


def _families(report: Report) -> tuple[tuple[str, ...], ...]:
    family = {attack: frozenset([attack]) for attack in report.attacks}
    for attack, names in report.confusion.items():
        for other in (name for name, share in names.items() if share >= tuning.CONFUSED_ATTACKS):
            joined = family[attack] | family[other]
            family.update(dict.fromkeys(joined, joined))
    return tuple(dict.fromkeys(tuple(name for name in family if name in group) for group in family.values()))
