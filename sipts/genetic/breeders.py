"""The genomes that a search can breed: the paper's bit strings, and lists of steps whose length and parameters vary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from sipts import tuning
from sipts.candidates import ending_of, parse_candidate
from sipts.errors import SiptsError
from sipts.filters import Filter, find_filter
from sipts.genetic.evolution import Breeder
from sipts.methods import METHODS
from sipts.sequences import NOTHING, Step, Steps, parse, spell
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

Bits = tuple[int, ...]


class Genome(NamedTuple):
    steps: Steps
    ending: str
    """Of the candidate's name: its feature set and rule."""


def breeder_for(settings: Settings, channels: int, filters: Sequence[str], features: Sequence[str]) -> Breeder[Any]:
    """It chooses among these filters and feature sets, unless the settings name others.

    Raises SiptsError if they name an unknown part, or a sequence that the search cannot hold.
    """
    started = [parse_candidate(text, settings.method) for text in settings.start_with]
    starts = tuple(Genome(parse(candidate.sequence), ending_of(candidate.name)) for candidate in started)
    for steps, _ in starts:
        if len(steps) > settings.length:
            raise SiptsError(f"'{spell(steps)}' is longer than the length setting of {settings.length}.")
    usual = [f for f in map(find_filter, sorted(filters)) if channels == 3 or not f.colour]
    return _BREEDERS[METHODS[settings.method].genome](settings, usual, features, starts)


def _breed_bits(
    settings: Settings, usual: list[Filter], features: Sequence[str], starts: tuple[Genome, ...]
) -> Breeder[Any]:
    if any(ending for _, ending in starts):
        raise SiptsError(f"The {settings.method} method starts from sequences alone, with no feature set or rule.")
    sequences = tuple(steps for steps, _ in starts)
    return BitBreeder(paper_table(settings), features[0], settings.length, settings.mutation, sequences)


def _breed_steps(
    settings: Settings, usual: list[Filter], features: Sequence[str], starts: tuple[Genome, ...]
) -> Breeder[Any]:
    filters = [find_filter(name) for name in settings.filters] or usual
    named = (parse_candidate(f"{NOTHING} | {name}", settings.method).name for name in settings.features or features)
    endings = dict.fromkeys(map(ending_of, named))
    return StepBreeder(filters, tuple(endings), settings.length, starts)


_BREEDERS: dict[str, Callable[..., Breeder[Any]]] = {"bits": _breed_bits, "steps": _breed_steps}


def paper_table(settings: Settings) -> Steps:
    """The filters that genes can name: the paper's or the user's, and any others in the starting sequences."""
    listed = map(find_filter, settings.filters or PAPER_FILTERS[: 2**settings.encoding - 1])
    started = (step for sequence in settings.start_with for step in parse(sequence))
    return tuple(dict.fromkeys([*(Step(f.name, f.default) for f in listed), *started]))


@dataclass(frozen=True)
class BitBreeder:
    """Two-point crossover and bit flips. A gene is a place in the table, counted from 1; other codes do nothing."""

    table: Steps
    features: str
    genes: int
    mutation: float
    starts: tuple[Steps, ...]

    @property
    def _width(self) -> int:
        return len(self.table).bit_length()

    def parts(self) -> tuple[set[str], set[str]]:
        return {step.name for step in self.table}, {self.features}

    def founders(self, hidden: bool) -> list[Bits]:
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
        if rng.random() < tuning.SHIFT_CHANCE:
            leaving, entering = (rng.randrange(self.genes) * self._width for _ in range(2))
            del bits[leaving : leaving + self._width]
            bits[entering:entering] = self.random(rng)[: self._width]
        return tuple(bits)

    def name(self, genome: Bits) -> str:
        bits = "".join(map(str, genome))
        codes = (int(bits[at : at + self._width], 2) for at in range(0, len(bits), self._width))
        return spell(self.table[code - 1] for code in codes if 0 < code <= len(self.table))


@dataclass(frozen=True)
class StepBreeder:
    """Sometimes joins the start of one parent to the end of another, then changes one step or the features."""

    filters: list[Filter]
    endings: tuple[str, ...]
    length: int
    starts: tuple[Genome, ...]

    def parts(self) -> tuple[set[str], set[str]]:
        filters = {f.name for f in self.filters} | {step.name for steps, _ in self.starts for step in steps}
        endings = {*self.endings, *(ending for _, ending in self.starts)}
        return filters, {parse_candidate(NOTHING + ending).features for ending in endings}

    def founders(self, hidden: bool) -> list[Genome]:
        """Each filter alone with one feature set, and the cheapest with the others. The last suits hidden attacks."""
        alone = [(Step(f.name, f.default),) for f in sorted(self.filters, key=lambda f: f.cost)]
        usual, *others = self.endings[::-1] if hidden else self.endings
        return [
            *self.starts,
            *(Genome(alone[0], ending) for ending in others),
            *(Genome(steps, usual) for steps in alone),
        ]

    def random(self, rng: Random) -> Genome:
        steps = tuple(self._random_step(rng) for _ in range(rng.randint(1, self.length)))
        return Genome(steps, rng.choice(self.endings) if len(self.endings) > 1 else self.endings[0])

    def child(self, first: Genome, second: Genome, rng: Random) -> Genome:
        if (others := [e for e in self.endings if e != first.ending]) and rng.random() < tuning.NEW_FEATURES_CHANCE:
            return Genome(first.steps, rng.choice(others))
        return Genome(self._steps_of_child(first.steps, second.steps, rng), first.ending)

    def _steps_of_child(self, first: Steps, second: Steps, rng: Random) -> Steps:
        if rng.random() < tuning.SPLICE_CHANCE:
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

    def name(self, genome: Genome) -> str:
        return spell(genome.steps) + genome.ending

    def _random_step(self, rng: Random) -> Step:
        (chosen,) = rng.choices(self.filters, [min(1, tuning.CHEAP_FILTER / f.cost) for f in self.filters])
        return Step(chosen.name, rng.choice(chosen.values) if chosen.values else None)
