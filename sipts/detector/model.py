"""A SIPTS: a pool of members, the covering sets among them, and the threshold."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from sipts.detector import file
from sipts.detector.judge import Judge
from sipts.detector.members import Member
from sipts.detector.records import Budget, Lineage, Report
from sipts.errors import SiptsError
from sipts.frozen import Frozen
from sipts.images.batch import Batch, Unreadable
from sipts.images.read import Skipped, Source, read
from sipts.pipeline import Pipeline
from sipts.settings import MethodName

Side = Annotated[int, Field(ge=1, le=2**31)]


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
    channels: Annotated[int, Field(ge=1, le=3)]
    short_side: tuple[Side, Side]
    """The least and the most among the fitted images, as is `long_side`."""
    long_side: tuple[Side, Side]
    attacks: tuple[str, ...] = Field(min_length=1)
    families: tuple[tuple[str, ...], ...]
    members: tuple[Member, ...]
    sets: tuple[tuple[int, ...], ...] = Field(min_length=1)
    """The sets that can be drawn, as numbers of members."""
    covering_sets: int
    """How many sets of that size cover every attack. Only the best of them are drawn."""
    uncovered: tuple[str, ...]
    threshold: float
    budget: Budget
    key: str = Field(pattern="^[0-9a-f]{64}$")
    lineage: Lineage
    validation: Report | None = None
    test: Report | None = None
    pipeline: Pipeline | None = None
    """What every input goes through before it is judged, unless it is marked as prepared."""

    def __repr_args__(self) -> list[tuple[str, object]]:
        """The weights would fill a screen, and the key is a secret."""
        summary = {"method": self.method, "attacks": self.attacks, "members": len(self.members), "sets": len(self.sets)}
        return [*summary.items(), ("threshold", self.threshold)]

    @functools.cached_property
    def judge(self) -> Judge:
        return Judge(self, os.environ.get("SIPTS_SECRET", ""))

    @property
    def at_chance(self) -> bool:
        """Whether its figures show it to be no better than chance."""
        report = self.test or self.validation
        return report is not None and not report.better_than_chance

    def score(self, images: Source, *, prepared: bool = False) -> NDArray[np.float64]:
        """How suspect each image is. Raises SiptsError if one cannot be judged."""
        scores = [np.empty(0)]
        for item in self.judge(self.read(images, prepared=prepared)):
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
        for item in self.judge(self.read(images, prepared=prepared, skipped=skipped)):
            if isinstance(item, Unreadable):
                yield Verdict(item.source, None, error=item.error)
                continue
            for source, (score, draw, named) in zip(item.sources, item.results.tolist(), strict=True):
                attack = self.attacks[named] if score > self.threshold else None
                members = self.judge.set_names[draw]
                yield Verdict(source, attack is not None, score, attack, family[attack] if attack else (), members)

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

    def read(
        self, images: Source, *, prepared: bool = False, skipped: Skipped | None = None
    ) -> Iterator[Batch | Unreadable]:
        """The images after the pipeline. Paths are taken to be the user's own, so a PyTorch file is opened."""
        return read(images, skipped, self.channels, pipeline=None if prepared else self.pipeline, trusted=True)

    @model_serializer(mode="wrap")
    def _without_an_absent_pipeline(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if name != "pipeline" or value is not None}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sorted(name for family in self.families for name in family) != sorted(set(self.attacks)):
            raise ValueError("its families do not match its attacks")
        for chosen in self.sets:
            if len(chosen) != len(self.sets[0]) or not all(0 <= m < len(self.members) for m in chosen):
                raise ValueError("a set does not match its members")
            if {name for m in chosen for name in self.members[m].covers} != set(self.attacks):
                raise ValueError("a set does not cover its attacks")
        for member in self.members:
            member.check(self.method, self.channels, len(self.attacks))
        return self


def load(path: str | os.PathLike[str]) -> Sipts:
    """Read a SIPTS file. It needs no database."""
    return Sipts.from_bytes(file.read(path), str(path))
