"""Sequences of filters. One is written as `median > predict:4`, and that canonical text is its identity."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from sipts.errors import SiptsError
from sipts.filters import find_filter
from sipts.filters.registry import NOTHING
from sipts.kernels import Planes

MAX_STEPS = 8


class Step(NamedTuple):
    name: str
    value: int | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}:{self.value}"

    @property
    def cost(self) -> float:
        return find_filter(self.name).cost

    def apply(self, images: Planes) -> Planes:
        found = find_filter(self.name)
        return found(images) if self.value is None else found(images, self.value)


Steps = tuple[Step, ...]


def spell(steps: Iterable[Step]) -> str:
    return " > ".join(map(str, steps)) or NOTHING


@functools.lru_cache(maxsize=4096)
def parse(sequence: str) -> Steps:
    """Read a sequence as a user types it: any case, `>`, `,` or `+` between filters, default parameters left out."""
    words = [word.strip() for word in re.split(r"->|[>,+→]", sequence.lower())]
    steps = tuple(_step(word) for word in words if word != NOTHING)
    if len(steps) > MAX_STEPS:
        raise SiptsError(f"A sequence has at most {MAX_STEPS} filters, not {len(steps)}.")
    return steps


def _step(word: str) -> Step:
    name, colon, value = (part.strip() for part in word.partition(":"))
    found = find_filter(re.sub(r"[\s-]+", "_", name))
    if not colon:
        return Step(found.name, found.default)
    allowed = [str(v) for v in found.values]
    if value not in allowed:
        raise SiptsError(f"{found.name} takes {' or '.join(allowed) or 'no parameter'}, not {value!r}.")
    return Step(found.name, int(value))


def canonical(sequence: str) -> str:
    return spell(parse(sequence))


def names(sequence: str) -> list[str]:
    """The filters of a canonical sequence or candidate, without their parameters. They need not be installed."""
    return [word.partition(":")[0] for word in sequence.partition(" | ")[0].split(" > ") if word != NOTHING]


def cost(sequence: str) -> float:
    return sum(step.cost for step in parse(sequence))


def apply(steps: Steps, images: Planes) -> Planes:
    for step in steps:
        images = step.apply(images)
    return images
