"""A SIPTS: a pool of members, the covering sets among them, and the threshold."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sipts import fingerprints, tuning
from sipts.detector import file
from sipts.detector.accepted_images import AcceptedImages
from sipts.detector.heat_map import heat_map
from sipts.detector.members import Member
from sipts.detector.records import Budget, Lineage, Report, checked_note
from sipts.detector.scorer import Scorer
from sipts.detector.seen import UnseenImages
from sipts.detector.voting_teams import Team
from sipts.errors import SiptsError
from sipts.frozen import Frozen
from sipts.images.batch import Batch, Unreadable
from sipts.images.read import Skipped, Source, read
from sipts.methods import MethodName
from sipts.pipeline import Pipeline


@dataclass(frozen=True, slots=True)
class Verdict:
    """One image's result. If it could not be judged, `adversarial` is None and `error` says why."""

    source: str
    adversarial: bool | None
    score: float | None = None
    attack: str | None = None
    """The likeliest attack, if the image is flagged."""
    family: tuple[str, ...] = ()
    """That attack, and those that the SIPTS cannot tell from it."""
    members: tuple[str, ...] = ()
    error: str | None = None

    def as_json(self) -> dict[str, object]:
        judged = {"source": self.source, "adversarial": self.adversarial, "score": self.score, "attack": self.attack}
        return judged | {"family": self.family, "members": self.members} | ({"error": self.error} if self.error else {})


class Sipts(Frozen):
    method: MethodName
    accepted: AcceptedImages
    attacks: tuple[str, ...] = Field(min_length=1)
    families: tuple[tuple[str, ...], ...]
    members: tuple[Member, ...]
    teams: tuple[Team, ...] = Field(min_length=1)
    plugins: dict[str, str] = Field(default_factory=dict)
    """The fingerprint of each part of a member that another package supplies."""
    sets: tuple[tuple[int, ...], ...] = Field(min_length=1)
    """The sets that can be drawn, as numbers of members."""
    covering_sets: int
    """How many sets of that size cover every attack. Only the best of them are drawn."""
    threshold: float
    budget: Budget
    draw: Literal["xxh3-sha256"] = "xxh3-sha256"
    key: str = Field(pattern="^[0-9a-f]{64}$")
    lineage: Lineage
    validation: Report | None = None
    test: Report | None = None
    attack_scores: dict[str, Annotated[tuple[float, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """Of each attack's test images, so that the recall is known at any threshold."""
    clean_scores: tuple[float, ...] = ()
    """Of the clean images that it was tested or recalibrated on, so that drift from them can be seen."""
    seen: str = ""
    """Short hashes of the images that it was fitted on."""
    pipeline: Pipeline | None = None
    """What every input goes through before it is judged, unless it is marked as prepared."""

    def __repr_args__(self) -> list[tuple[str, object]]:
        """The weights would fill a screen, and the key is a secret."""
        summary = {"method": self.method, "attacks": self.attacks, "members": len(self.members), "sets": len(self.sets)}
        return [*summary.items(), ("threshold", self.threshold)]

    @functools.cached_property
    def scorer(self) -> Scorer:
        secret = os.environ.get("SIPTS_SECRET", "").encode(errors="surrogateescape")
        return Scorer(self.members, self.sets, self.teams, self.key.encode() + secret)

    @property
    def channels(self) -> int:
        return self.accepted.channels

    @property
    def at_chance(self) -> bool:
        """Whether its figures show it to be no better than chance."""
        report = self.test or self.validation
        return report is not None and not report.better_than_chance

    @property
    def recall(self) -> dict[str, float]:
        """Of each attack at this threshold. It is empty for a file of version 1 that was recalibrated."""
        if report := self.test or self.validation:
            return {attack: figures.recall for attack, figures in report.attacks.items()}
        return {attack: float(np.mean(np.greater(s, self.threshold))) for attack, s in self.attack_scores.items()}

    @property
    def uncovered(self) -> tuple[str, ...]:
        return tuple(attack for attack, recall in self.recall.items() if recall < tuning.USEFUL_RECALL)

    @property
    def why_useless(self) -> str | None:
        """The reason, if there is one, that it must not be published."""
        if self.at_chance:
            return "is no better than chance"
        if self.recall and len(self.uncovered) == len(self.recall):
            return f"covers no attack: its best recall is {max(self.recall.values()):.0%}"
        return None

    def covered_by(self, member: str) -> list[str]:
        """What the teams catch in which a member votes."""
        return [
            name for team in self.teams for m in team.voters if self.members[m].name == member for name in team.catches
        ]

    def score(self, images: Source, *, prepared: bool = False) -> NDArray[np.float64]:
        """How suspect each image is. Raises SiptsError if one cannot be judged."""
        scores = [np.empty(0)]
        for item in self.scorer(self.read(images, prepared=prepared)):
            if isinstance(item, Unreadable):
                raise SiptsError(f"{item.source}: {item.error}")
            scores.append(item.results["score"])
        return np.concatenate(scores)

    def predict(self, images: Source, *, prepared: bool = False) -> NDArray[np.bool_]:
        """Whether each image is flagged. Raises SiptsError if one cannot be judged."""
        return self.score(images, prepared=prepared) > self.threshold

    def detect(self, images: Source, *, prepared: bool = False, skipped: Skipped | None = None) -> list[Verdict]:
        """A verdict for each image, in order, including those that cannot be judged. `skipped` is as for `read`."""
        return list(self.verdicts(images, prepared=prepared, skipped=skipped))

    def verdicts(self, images: Source, *, prepared: bool = False, skipped: Skipped | None = None) -> Iterator[Verdict]:
        """As `detect`, one at a time and in constant memory."""
        family = {attack: family for family in self.families for attack in family}
        for item in self.scorer(self.read(images, prepared=prepared, skipped=skipped)):
            if isinstance(item, Unreadable):
                yield Verdict(item.source, None, error=item.error)
                continue
            for source, (score, draw, named) in zip(item.sources, item.results.tolist(), strict=True):
                attack = self.attacks[named] if score > self.threshold else None
                members = self.scorer.set_names[draw]
                yield Verdict(source, attack is not None, score, attack, family[attack] if attack else (), members)

    def heat_map(self, image: Source, *, prepared: bool = False) -> NDArray[np.float32]:
        """For one image, as the classifier sees it: the H×W score that the region around each pixel would get."""
        items = list(itertools.islice(self.read(image, prepared=prepared), 2))
        if isinstance(items[0], Unreadable):
            raise SiptsError(str(items[0]))
        if len(items) > 1 or len(items[0]) > 1:
            raise SiptsError("A heat map is of one image, and several were given.")
        return heat_map(self.members, self.scorer, items[0].pixels[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the SIPTS file, whole or not at all. Only its owner may read it, since it holds the key."""
        file.write(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        return file.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "the SIPTS file") -> Self:
        return file.decode(cls, data, source)

    def changed(self, **fields: object) -> Self:
        """A checked copy with other values. Unlike `model_copy`, it carries over nothing cached."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | fields)

    def from_jobs(self, jobs: Iterable[int]) -> Self:
        """The same SIPTS, with these jobs in its lineage."""
        return self.changed(lineage=self.lineage.model_copy(update={"jobs": tuple(jobs)}))

    def with_note(self, note: str) -> Self:
        return self.changed(lineage=self.lineage.model_copy(update={"note": checked_note(note) or None}))

    def read(
        self, images: Source, *, prepared: bool = False, skipped: Skipped | None = None
    ) -> Iterator[Batch | Unreadable]:
        """The images as they are scored, after the pipeline, and an error in place of each that cannot be.

        Paths are taken to be the user's own, so a PyTorch file is opened.
        """
        pipeline = None if prepared else self.pipeline
        return self.accepted.sift(read(images, skipped, self.channels, pipeline=pipeline, trusted=True))

    def originals(self, images: Source, prepared: bool, skipped: Skipped | None = None) -> Iterator[Batch | Unreadable]:
        """As `read`, but before the resize and the crop, and with no check of their size."""
        pipeline = None if prepared or not self.pipeline else self.pipeline.at_own_size
        return read(images, skipped, self.channels, pipeline=pipeline, trusted=True)

    def unseen(self, prepared: bool, copied: int) -> UnseenImages:
        return UnseenImages(self.seen, self.accepted, None if prepared else self.pipeline, copied)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sorted(name for family in self.families for name in family) != sorted(set(self.attacks)):
            raise ValueError("its families do not match its attacks")
        for chosen in self.sets:
            if len(chosen) != len(self.sets[0]) or not all(0 <= m < len(self.members) for m in chosen):
                raise ValueError("a set does not match its members")
            if any(set(chosen).isdisjoint(team.voters) for team in self.teams):
                raise ValueError("a set has no voter for a team")
        if not all(team.suits(len(self.members), len(self.attacks)) for team in self.teams):
            raise ValueError("a team does not match its members and attacks")
        for member in self.members:
            member.check(self.channels, len(self.attacks))
        if changed := fingerprints.difference(self.plugins):
            raise SiptsError(f"{changed} here than when this SIPTS was fitted; install that version, or search again")
        return self
