import itertools
import time

import pytest

from sipts.sequences import names
from sipts_orchestrator.running import run_to_end
from sipts_orchestrator.submit import submit_images
from sipts_store import sequence_history
from sipts_store.events import Flagged
from sipts_store.sequence_history import Query
from sipts_workers.runners import open_runners


@pytest.fixture
def results(store, sets, tiny):
    """Two repeats of one search, and a search of other clean images."""
    jobs = submit_images(store, sets["clean"], {"signs": sets["signs"], "dots": sets["dots"]}, tiny, repeats=2)
    jobs += submit_images(store, sets["more"], {"signs": sets["dots"]}, tiny)
    with open_runners(store) as runners:
        return {job: run_to_end(store, runners, job) for job in jobs}


def test_queries_agree_with_filtering_by_hand(store, results, monkeypatch):
    everything = list(store.history.evaluations(Query("newest"), 10_000))
    jobs = {job.id: job for job in store.jobs.page()}
    assert len(everything) == sum(job.evaluations * len(job.attacks) for job in jobs.values())
    ranks = {
        "validation": lambda row: row.validation_f1,
        "newest finalists": lambda row: (row.job, row.validation_f1),
        "newest": lambda row: row.job,
    }
    datasets = None, jobs[1].clean_id, jobs[1].attacks["dots"]
    for order, dataset, attack, used, few in itertools.product(
        ranks, datasets, (None, "signs"), (None, "predict", "%"), (0, 60)
    ):
        monkeypatch.setattr(sequence_history, "FEW_TO_SORT", few)
        query = Query(order, dataset, attack, used)
        rows = list(store.history.evaluations(query, 10_000))
        assert set(rows) == {
            row
            for row in everything
            if (order == "newest" or row.validation_f1 is not None)
            and dataset in (None, jobs[row.job].clean_id, jobs[row.job].attacks[row.attack])
            and attack in (None, row.attack)
            and used in (None, *names(row.sequence))
        }
        assert rows == sorted(rows, key=ranks[order], reverse=True)
        assert list(store.history.evaluations(query, 5, 3)) == rows[3:8]
        with monkeypatch.context() as patch:
            patch.setattr(sequence_history, "PART_ROWS", 9)
            assert list(store.history.evaluations(query, 22, 1)) == rows[1:23]

    for row in everything:
        repeats = [results[job] for job in jobs if jobs[job].batch == jobs[row.job].batch]
        counts = sum(row.sequence in result.finalists for result in repeats), len(repeats)
        assert (row.found, row.runs) == (counts if row.sequence in results[row.job].finalists else (None, None))

    last = store.work.history(1)[-1]
    attack, sequences = next(iter(last.populations.items()))
    individuals = store.history.population(1, last.number, attack)
    assert sorted(individual.sequence for individual in individuals) == sorted(sequences)
    assert individuals[0].fitness == max(individual.fitness for individual in individuals)


def test_flagged_inputs_fall_into_their_spans(store):
    hour = time.time() // 3600 * 3600 - 7200
    flagged = [(-1, "cw"), (0, "cw"), (3599, "cw"), (3599, "fgsm"), (3600, "cw")]
    store.events.add([Flagged(hour + at, "request", 1, attack, "guard", 1, b"") for at, attack in flagged])
    buckets = [(b.start - hour, b.attack, b.count) for b in store.events.buckets(hour, 3600)]
    assert buckets == [(0, "cw", 2), (0, "fgsm", 1), (3600, "cw", 1)]
    assert [event.time - hour for event in store.events.page(hour, "cw", 2, 1)] == [3599, 0]
    assert store.events.attacks() == ["cw", "fgsm"]
