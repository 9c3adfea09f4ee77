import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sipts
from sipts.engine import planning
from sipts.engine.job import run_job
from sipts.engine.local import thread_runner
from sipts.engine.stages import JobStages
from sipts.engine.tasks import Evaluator, Task
from sipts.features import FEATURE_SETS
from sipts.filters import all_filters
from sipts.fingerprints import fingerprints
from sipts.fitness import FITNESS
from sipts.images.dataset import make_dataset
from sipts.images.split import TEST
from tests.pictures import QUICK, SHORT, dense, example, faint, photos


def essence(result):
    """All but the key and the times."""
    return result.model_dump(exclude={"search_seconds": True, "model": {"key", "lineage"}})


def planned(clean, attacks, **options):
    blobs, settings = {}, sipts.Settings.of(**QUICK | options)
    datasets = {name: make_dataset(images, blobs) for name, images in attacks.items()}
    return planning.make_plan(make_dataset(clean, blobs), datasets, settings, blobs), settings, blobs


def test_catches_and_names_attacks_on_new_images():
    model = example()[2].model
    assert model.predict(photos(200, 7)).mean() < 0.03
    assert {verdict.attack for verdict in model.detect(dense(photos(50, 8)))} == {"dense"}


def test_reports_how_each_best_sequence_does_on_the_other_attacks():
    attacks = example()[2].as_json()["attacks"]
    assert attacks["dense"]["validation"].keys() == {"dense", "sparse"}
    assert attacks["sparse"]["test"]["f1"] > 0.95


@pytest.mark.parametrize("method", [{"copies": 1}, {"method": "paper"}], ids=["residual", "paper"])
def test_threads_and_shard_size_change_nothing(method):
    def found(threads, size):
        inputs = photos(100), {"faint": faint(photos(60, 1))}
        return essence(sipts.search(*inputs, threads=threads, shard_size=size, **SHORT | method))

    with ThreadPoolExecutor(1) as another_thread:
        assert found(1, None) == another_thread.submit(found, 3, 37).result()


def test_a_search_resumed_from_its_generations_ends_the_same():
    plan, settings, blobs = planned(photos(150), {"faint": faint(photos(80, 1))}, generations=4)
    whole, rest = [], []
    with thread_runner(blobs) as run:
        first = run_job(JobStages(plan, settings, blobs, run), record=whole.append)
        second = run_job(JobStages(plan, settings, blobs, run), whole[:2], rest.append)
    assert [generation.evaluations for generation in rest] == [generation.evaluations for generation in whole[2:]]
    assert essence(first) == essence(second)


@pytest.mark.parametrize("seed", range(3))
def test_two_halves_of_one_set_are_no_better_than_chance(seed):
    images = photos(400, seed)
    assert not sipts.search(images[:200], {"nothing": images[200:]}, **QUICK).report.better_than_chance


@pytest.mark.parametrize("method", [{"copies": 1}, {"method": "paper"}], ids=["residual", "paper"])
def test_takes_mixed_sizes_and_grey_among_colour(method):
    def mixed(seed):
        shapes = [(17, 23, 3), (30, 19, 1), (9, 9, 3)]
        groups = [photos(40, seed + n, *shape) for n, shape in enumerate(shapes)]
        return [image for images in zip(*groups, strict=True) for image in images]

    attacked = [dense(image, n, 30) for n, image in enumerate(mixed(10))]
    result = sipts.search(mixed(0), {"dense": attacked}, best_f1=True, **SHORT | method)
    assert result.report.attacks["dense"].auc > 0.9


def test_works_with_the_fewest_images_allowed_and_says_what_they_support():
    model = sipts.search(photos(20), {"dense": dense(photos(20, 1))}, **QUICK).model
    assert "support a false-positive rate of" in model.budget.shortfall


def test_the_saved_file_gives_the_scores_behind_the_report(tmp_path):
    clean, attacked = photos(400), faint(photos(200, 1))
    plan, settings, blobs = planned(clean, {"faint": attacked}, strict=True)
    with thread_runner(blobs) as run:
        result = run_job(JobStages(plan, settings, blobs, run))
    result.model.save(tmp_path / "file")
    tested = plan.roles(blobs, plan.test)
    images = clean[tested.positions[tested.clean]], attacked[tested.positions[tested.as_given("faint")]]
    assert sipts.evaluate(sipts.load(tmp_path / "file"), images[0], {"faint": images[1]}) == result.report
    assert 0 < result.report.mean_recall < 1


def test_no_stage_reads_another_stages_images(monkeypatch):
    monkeypatch.setattr(sipts.tuning, "PLENTY_OF_CLEAN", 100)
    plan, settings, blobs = planned(photos(400), {"faint": faint(photos(80, 1))}, fpr=0.05)
    search, sample, reserve, test = (plan.roles(blobs, s) for s in (plan.search, plan.sample, plan.reserve, plan.test))
    seen = [set(stage.positions[stage.clean]) for stage in (search, reserve, test)]
    assert sum(map(len, seen)) == len(set().union(*seen)) == 400
    assert set(sample.positions[sample.having(attack=None)]) <= seen[0]
    assert set(test.folds) == {TEST}
    of_clean = sample.having(attack=None)
    assert len(set(zip(sample.positions[of_clean], sample.folds[of_clean], strict=True))) == len(seen[0])
    with thread_runner(blobs) as run:
        assert run_job(JobStages(plan, settings, blobs, run)).model.budget.clean_images == len(seen[1])


def test_renamed_and_shuffled_twins_share_their_originals_part():
    clean, order = photos(200), np.random.default_rng(0).permutation(200)
    plan, _, blobs = planned(clean, {"dense": dense(clean)[order]})
    for stage in (plan.roles(blobs, shards) for shards in (plan.sample, plan.test)):
        originals = dict(zip(stage.positions[stage.clean], stage.folds[stage.clean], strict=True))
        assert (
            dict(
                zip(order[stage.positions[stage.as_given("dense")]], stage.folds[stage.as_given("dense")], strict=True)
            )
            == originals
        )


def test_cached_prefixes_and_a_full_cache_change_no_result():
    plan, _, blobs = planned(photos(60), {"dense": dense(photos(40, 1))})
    roomy = Evaluator(blobs)
    for sequence in [
        "adaptive_smoothing",
        "adaptive_smoothing > blur > bilateral_smoothing",
        "adaptive_smoothing > blur",
    ]:
        task = Task("separation", "texture", sequence, plan.search[0])
        assert np.array_equal(roomy(task), Evaluator(blobs, cache_bytes=10)(task))


def test_a_cpu_without_vector_extensions_computes_the_same(tmp_path):
    parts = [f.name for f in all_filters()], FEATURE_SETS.names(), list(FITNESS)
    code = f"from sipts.fingerprints import fingerprints; print(fingerprints(*{parts}))"
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == str(fingerprints(*parts))


def test_a_stray_image_does_not_widen_the_sizes_that_are_accepted():
    large = photos(1, 5, 224, 224)
    model = sipts.search([*photos(100), *large], {"dense": dense(photos(60, 1))}, **QUICK).model
    assert "far from the 20×20" in model.detect(large)[0].error
