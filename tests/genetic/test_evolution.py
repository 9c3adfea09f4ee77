import itertools
from random import Random

import pytest

from sipts import SiptsError, sequences
from sipts.filters.registry import FILTERS
from sipts.genetic.breeders import breeder_for
from sipts.genetic.evolution import Evolution
from sipts.methods import METHODS
from sipts.settings import Settings

TARGET = ["blur", "thinning", "sharpen", "additive_noise"]


def closeness(sequence):
    return sum(a == b for a, b in zip(sequences.names(sequence), TARGET, strict=False))


def run(fitness=closeness, order=list, **options):
    settings = Settings.of(**options)
    breeder = breeder_for(settings, 3, FILTERS.names(), METHODS[settings.method].features[:1])
    evolution = Evolution(breeder, ["a"], settings, Random(settings.seed))
    history = []
    while populations := evolution.ask():
        history.append(populations["a"])
        evolution.tell({sequence: {"a": fitness(sequence)} for sequence in order(populations["a"])})
    return evolution.best("a", 1)[0], history


@pytest.mark.parametrize("options", [{"method": "paper"}, {"generations": 100, "patience": 100}], ids=["bits", "steps"])
def test_climbs_to_the_optimum(options):
    assert sequences.names(run(**options)[0]) == TARGET


def test_keeps_the_better_half_and_breeds_new_children():
    _, (first, second, *_) = run(method="paper")
    assert set(second[:18]) <= set(first)
    assert closeness(second[0]) == max(map(closeness, first))
    assert len({frozenset(sequences.names(sequence)) for sequence in second[:18]}) == 18
    assert not set(second[18:]) & set(first)


def test_depends_on_the_seed_and_not_on_the_order_of_answers():
    assert run(seed=1) == run(seed=1, order=reversed) != run(seed=2)


def test_stops_when_nothing_improves():
    assert len(run(lambda _: 1.0, patience=3)[1]) == 4


def test_a_population_that_separates_well_breeds_little_and_stops_though_it_still_gains():
    gains = itertools.count()
    _, (first, *later) = run(lambda _: 50.0 + next(gains), patience=3)
    assert len(later) == 3
    assert len(set().union(*later) - set(first)) == 3 * 2


@pytest.mark.parametrize("method", ["paper", "residual"])
def test_starts_with_the_users_sequences(method):
    assert run(method=method, start_with=["Thickening, blur"], generations=1)[1][0][0] == "thickening > blur"


def test_two_bits_name_the_first_three_filters():
    used = {
        name for population in run(method="paper", encoding=2)[1] for s in population for name in sequences.names(s)
    }
    assert used == {"adaptive_smoothing", "bilateral_smoothing", "additive_noise"}


def test_varies_length_and_parameters_within_the_settings():
    tried = {s for population in run(filters=["predict"], length=2)[1] for s in population}
    assert {len(sequences.parse(s)) for s in tried} == {1, 2}
    assert {step.value for s in tried for step in sequences.parse(s)} == set(range(7))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"population": 10**9}, "population"),
        ({"fpr": 5}, "fpr"),
        ({"rule": "knn"}, "only to the paper method"),
        ({"popluation": 9}, "popluation"),
        ({"filters": ["blurr"]}, "blurr"),
        ({"length": 1, "start_with": ["blur > blur"]}, "longer"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(SiptsError, match=cause):
        run(**options)
