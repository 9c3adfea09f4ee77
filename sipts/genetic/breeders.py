"""Each method's genome: the paper's bit strings, and lists of steps whose length and parameters vary."""

from dataclasses import dataclass
from random import Random
from typing import Any

from sipts.errors import SiptsError
from sipts.filters import Filter, all_filters, find_filter
from sipts.genetic.evolution import Breeder
from sipts.sequences import Step, Steps, parse, spell
from sipts.settings import Settings

PAPER_FILTERS = (
    "adaptive_smoothing",
    "bilateral_smoothing",
    "additive_noise",
    "thinning",
    "pixellate",
    "blur",
    "sharpen",
)
"""The paper's Table 4, from code 1 on. Code 0 does nothing."""

SHIFT = 0.4
"""The chance that a child loses one gene and gains another elsewhere. Crossover and bit flips never move a filter."""

Bits = tuple[int, ...]


def breeder_for(settings: Settings, channels: int) -> Breeder[Any]:
    """Raises SiptsError if the settings name an unknown filter or a sequence that the search cannot hold."""
    starts = tuple(map(parse, settings.start_with))
    for steps in starts:
        if len(steps) > settings.length:
            raise SiptsError(f"'{spell(steps)}' is longer than the length setting of {settings.length}.")
    if settings.method == "paper":
        return BitBreeder(paper_table(settings), settings.length, settings.mutation, starts)
    chosen = [find_filter(name) for name in settings.filters]
    return StepBreeder(chosen or [f for f in all_filters() if channels == 3 or not f.colour], settings.length, starts)


def paper_table(settings: Settings) -> Steps:
    """The filters that genes can name: the paper's or the user's, and any others in the starting sequences."""
    listed = map(find_filter, settings.filters or PAPER_FILTERS[: 2**settings.encoding - 1])
    started = (step for sequence in settings.start_with for step in parse(sequence))
    return tuple(dict.fromkeys([*(Step(f.name, f.default) for f in listed), *started]))


@dataclass(frozen=True)
class BitBreeder:
    """Two-point crossover and bit flips. A gene is a place in the table, counted from 1; other codes do nothing."""

    table: Steps
    genes: int
    mutation: float
    starts: tuple[Steps, ...]

    @property
    def _width(self) -> int:
        return len(self.table).bit_length()

    def founders(self) -> list[Bits]:
        """Each filter alone and repeated: extremes that breeding rarely reaches."""
        pure = [(step,) * times for times in (self.genes, 1) for step in self.table]
        return [self._encode(steps) for steps in (*self.starts, *pure)]

    def _encode(self, steps: Steps) -> Bits:
        codes = [self.table.index(step) + 1 for step in steps] + [0] * (self.genes - len(steps))
        return tuple(int(bit) for code in codes for bit in f"{code:0{self._width}b}")

    def random(self, rng: Random) -> Bits:
        return tuple(rng.getrandbits(1) for _ in range(self.genes * self._width))

    def child(self, first: Bits, second: Bits, rng: Random) -> Bits:
        start, stop = sorted(rng.sample(range(len(first) + 1), 2))
        bits = [bit ^ (rng.random() < self.mutation) for bit in first[:start] + second[start:stop] + first[stop:]]
        if rng.random() < SHIFT:
            leaving, entering = (rng.randrange(self.genes) * self._width for _ in range(2))
            del bits[leaving : leaving + self._width]
            bits[entering:entering] = self.random(rng)[: self._width]
        return tuple(bits)

    def sequence(self, genome: Bits) -> str:
        bits = "".join(map(str, genome))
        codes = (int(bits[at : at + self._width], 2) for at in range(0, len(bits), self._width))
        return spell(self.table[code - 1] for code in codes if 0 < code <= len(self.table))


@dataclass(frozen=True)
class StepBreeder:
    """Sometimes joins the start of one parent to the end of another, then changes one step."""

    filters: list[Filter]
    length: int
    starts: tuple[Steps, ...]

    def founders(self) -> list[Steps]:
        return [*self.starts, *((Step(f.name, f.default),) for f in sorted(self.filters, key=lambda f: f.cost))]

    def random(self, rng: Random) -> Steps:
        return tuple(self._random_step(rng) for _ in range(rng.randint(1, self.length)))

    def child(self, first: Steps, second: Steps, rng: Random) -> Steps:
        if rng.random() < 0.3:
            first = first[: rng.randint(0, len(first))] + second[rng.randint(0, len(second)) :]
        steps = list(first[: self.length])
        change = rng.choice(["insert", "delete", "replace", "retune", "retune"]) if steps else "insert"
        at = rng.randrange(len(steps) + (change == "insert"))
        if change == "insert":
            steps.insert(at, self._random_step(rng))
        elif change == "delete" and len(steps) > 1:
            del steps[at]
        elif change == "retune" and (values := find_filter(steps[at].name).values):
            steps[at] = Step(steps[at].name, rng.choice(values))
        else:
            steps[at] = self._random_step(rng)
        return tuple(steps[: self.length])

    def sequence(self, genome: Steps) -> str:
        return spell(genome)

    def _random_step(self, rng: Random) -> Step:
        """Slow filters are drawn less often, since each try of one costs as much as many of the others."""
        (chosen,) = rng.choices(self.filters, [min(1, 2 / f.cost) for f in self.filters])
        return Step(chosen.name, rng.choice(chosen.values) if chosen.values else None)
