from contextlib import closing

import pytest

from sipts import SiptsError
from sipts.assembly.selection import PoolChoices
from sipts_assembly.add_attack import add_attacks
from sipts_assembly.assembler_cache import AssemblerCache
from sipts_assembly.stored_jobs import assemble, assembler_for
from sipts_orchestrator.running import run_to_end
from sipts_store import NotFound


def test_one_job_assembles_as_its_search_did(store, runners, queue):
    job = queue()
    searched = run_to_end(store, runners, job).model
    with assembler_for(store, runners, [job]) as fitted:
        assert fitted.propose().test is None
        assert (fitted.finish().threshold, fitted.finish().test) == (searched.threshold, searched.test)


def test_jobs_assemble_on_all_their_attacks_as_wished(store, runners, queue):
    jobs = queue("signs"), queue("dots")
    best = [run_to_end(store, runners, job).best for job in jobs]
    unwanted = best[0]["signs"].sequence
    model = assemble(store, runners, jobs, choices=PoolChoices(pin=["median > median > median"], exclude=[unwanted]))
    members = {member.name for member in model.members}
    assert (model.attacks, model.lineage.jobs) == (("signs", "dots"), jobs)
    assert "median > median > median" in members
    assert unwanted not in members
    assert assemble(store, runners, (), [best[1]["dots"].sequence]).lineage.jobs == jobs[1:]


def test_jobs_on_different_clean_sets_are_refused(store, runners, queue):
    jobs = queue("signs"), queue("dots", clean="more")
    for job in jobs:
        run_to_end(store, runners, job)
    with pytest.raises(SiptsError, match="different clean"):
        assemble(store, runners, jobs)


def test_adding_an_attack_searches_only_that_one(store, runners, queue, sets):
    old = run_to_end(store, runners, queue("signs")).model
    new = add_attacks(store, runners, old, {"dots": sets["dots"]})
    assert new.attacks == ("signs", "dots")
    assert [list(store.jobs.get(job).attacks) for job in new.lineage.jobs] == [["signs"], ["dots"]]
    assert all(figures.better_than_chance for figures in new.test.attacks.values())


def test_a_kept_assembler_is_fitted_once_and_frees_its_shards_when_no_one_has_it(store, runners, queue):
    jobs = queue("signs"), queue("dots")
    for job in jobs:
        run_to_end(store, runners, job)
    with closing(AssemblerCache(store, runners)) as assemblers:
        in_use = assemblers.get(jobs)
        assert assemblers.get(jobs).fitted is in_use.fitted
        assemblers.close()
        assert in_use.finish().test == assemble(store, runners, jobs).test
        shard = in_use.stages.plan.test[0]
        del in_use
    with pytest.raises(NotFound):
        store.blobs[shard]
