"""The search itself. It never knows who evaluates, and the same answers always lead to the same questions."""

import functools
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Generic, Protocol, TypeVar

from sipts import tuning
from sipts.candidates import ending_of
from sipts.frozen import Frozen
from sipts.sequences import names
from sipts.settings import Settings

G = TypeVar("G")

HIDDEN_ATTACKS = "(all, after encoding)"
"""A tolerant search has one more population, for what JPEG and WebP hide from the members that the others find."""


class Enough(Frozen):
    """The fitness beyond which a population has not improved, and how many children it then breeds, if fewer."""

    fitness: float = tuning.ENOUGH_FITNESS
    children: int | None = tuning.CHILDREN_WHEN_ENOUGH


class Breeder(Protocol[G]):
    def parts(self) -> tuple[set[str], set[str]]:
        """The filters and the feature sets that its candidates may have."""

    def founders(self, hidden: bool) -> list[G]:
        """Genomes worth trying first on attacks as given, or on `hidden` ones. The user's come before any others."""

    def random(self, rng: Random) -> G: ...

    def child(self, first: G, second: G, rng: Random) -> G: ...

    def name(self, genome: G) -> str:
        """The candidate that it stands for."""


class Evolution(Generic[G]):
    """A population for each attack, over one archive.

    Each generation keeps the better half unchanged and refills from it. Every candidate is judged on every attack,
    so a population's better half comes from all that any population has found. Children are new to the archive.
    """

    def __init__(
        self, breeder: Breeder[G], attacks: Sequence[str], settings: Settings, rng: Random, enough: Enough | None = None
    ) -> None:
        self._breeder, self._settings, self._rng, self._enough = breeder, settings, rng, enough or Enough()
        self._genomes: dict[str, G] = {}
        self._fitness: dict[str, dict[str, float]] = {attack: {} for attack in attacks}
        self._records = dict.fromkeys(attacks, (float("-inf"), 0))  # the best fitness, and when it was reached
        self.generation = 0

    def ask(self) -> dict[str, list[str]]:
        """The next population of each attack that has not converged. It is empty when the search is over."""
        if self.generation == 0:
            first = functools.cache(self._first_population)
            return {attack: first(attack == HIDDEN_ATTACKS) for attack in self._fitness}
        if self.generation == self._settings.generations:
            return {}
        patience = self._settings.patience
        improving = [attack for attack, (_, when) in self._records.items() if self.generation - when <= patience]
        return {attack: self._next_population(attack) for attack in improving}

    def tell(self, fitness: Mapping[str, Mapping[str, float]]) -> None:
        """End a generation with the fitness, by candidate and attack, of each candidate that was new in it."""
        for attack, known in self._fitness.items():
            known.update((candidate, by_attack[attack]) for candidate, by_attack in fitness.items())
            best = min(max(known.values()), self._enough.fitness)
            if best - tuning.LEAST_GAIN * abs(best) > self._records[attack][0]:
                self._records[attack] = best, self.generation
        self.generation += 1

    def best(self, attack: str, count: int, ending: str | None = None) -> list[str]:
        """The fittest candidates so far, each of other parts, so that one idea cannot crowd out the rest."""
        leaders: dict[frozenset[str], str] = {}
        for candidate in sorted(self._fitness[attack], key=self.ranking(attack)):
            if ending in (None, ending_of(candidate)):
                leaders.setdefault(frozenset([*names(candidate), ending_of(candidate)]), candidate)
            if len(leaders) == count:
                break
        return list(leaders.values())

    def ranking(self, attack: str) -> Callable[[str], tuple[float, int, str]]:
        """A sort key. Of equals the shorter wins, so the order of telling never matters."""
        return lambda candidate: (-self._fitness[attack][candidate], len(candidate), candidate)

    def _first_population(self, hidden: bool) -> list[str]:
        size = self._settings.population
        founders = list(dict.fromkeys(self._admit(genome) for genome in self._breeder.founders(hidden)[:size]))
        return founders + [self._newcomer([]) for _ in range(size - len(founders))]

    def _next_population(self, attack: str) -> list[str]:
        parents = self.best(attack, self._settings.population // 2)
        children = self._settings.population - len(parents)
        if self._enough.children and max(self._fitness[attack].values()) >= self._enough.fitness:
            children = min(children, self._enough.children)
        return parents + [self._newcomer(parents) for _ in range(children)]

    def _newcomer(self, parents: list[str]) -> str:
        for _ in range(tuning.BREEDING_TRIES):
            if parents:
                genome = self._breeder.child(self._pick(parents), self._pick(parents), self._rng)
            else:
                genome = self._breeder.random(self._rng)
            if self._breeder.name(genome) not in self._genomes:
                break
        return self._admit(genome)

    def _pick(self, parents: list[str]) -> G:
        """The better of two."""
        return self._genomes[parents[min(self._rng.randrange(len(parents)) for _ in range(2))]]

    def _admit(self, genome: G) -> str:
        candidate = self._breeder.name(genome)
        self._genomes.setdefault(candidate, genome)
        return candidate
