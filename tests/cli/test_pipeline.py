"""A search through the user's own resize and crop."""

import json

import numpy as np
import pytest
from PIL import Image

import sipts
from sipts.attacks.dataset import Example, write_dataset
from sipts.images.dataset import make_dataset, prepared_copy
from sipts.images.preparing import prepare
from sipts.pipeline import Pipeline
from sipts_orchestrator.submit import submit
from sipts_store.importing import import_dataset
from tests.pictures import QUICK, dense, photos

PIPELINE = Pipeline(resize=24, crop=20)
OPTIONS = "--resize", 24, "--crop", 20
SEARCH = "search", "--population", 6, "--generations", 1, "--features", "texture", "--copies", 6, "--out", "m.sipts"


def originals(count, seed):
    sizes = np.random.default_rng(seed).integers(26, 40, (count, 2)).tolist()
    return [photos(1, 1000 * seed + n, *size)[0] for n, size in enumerate(sizes)]


def attacked(count, seed):
    return [dense(image, n, 12) for n, image in enumerate(originals(count, seed))]


def zipped(path, images, pipeline=None):
    write_dataset(path, (Example(f"{n}.png", image) for n, image in enumerate(images)), pipeline)
    return path


@pytest.fixture
def clean(tmp_path):
    return zipped(tmp_path / "clean.zip", originals(120, 0))


def test_any_photo_then_gets_the_verdict_of_its_prepared_pixels(cli, clean, tmp_path):
    attack = zipped(tmp_path / "a.zip", attacked(80, 1))
    found = cli(*SEARCH, "--clean", clean, "--attack", f"a={attack}", *OPTIONS, "--processing", "jpeg", "--json")
    assert found.json["mean_recall"] > 0.9
    model, [large] = sipts.load("m.sipts"), photos(1, 5, 600, 900)
    Image.fromarray(large).save("large.png")
    verdict = json.loads(cli("detect", "m.sipts", "large.png", "--json").out)
    assert (model.pipeline, verdict["score"]) == (PIPELINE, model.score(prepare(PIPELINE, large), prepared=True)[0])
    assert "--resize 24 --crop 20" in cli("models", "show", "m.sipts").out


def test_the_pipeline_that_attacks_were_made_through_is_the_default(cli, clean, tmp_path):
    attack, other = (zipped(tmp_path / f"{n}.zip", attacked(40, n), Pipeline(resize=23 + n, crop=20)) for n in (1, 2))
    assert cli(*SEARCH, "--clean", clean, "--attack", f"a={attack}").status == 0
    assert sipts.load("m.sipts").pipeline == sipts.search(clean, {"a": attack}, **QUICK).model.pipeline == PIPELINE
    amended = sipts.search(clean, {"a": attack}, exif_rotation=True, **QUICK).model.pipeline
    assert amended == Pipeline(resize=24, crop=20, exif_rotation=True)
    both = "--clean", clean, "--attack", f"a={attack}", "--attack", f"b={other}"
    assert "different pipelines" in cli(*SEARCH, *both).err
    assert cli(*SEARCH, *both, *OPTIONS).status == 0


def test_prepared_attacks_go_with_clean_originals(cli, clean, store):
    np.save("a.npy", dense(np.array([prepare(PIPELINE, image) for image in originals(80, 1)])))
    inputs = "--clean", clean, "--attack", "a=a.npy", *OPTIONS
    assert "--prepared" in cli(*SEARCH, *inputs).err
    assert cli(*SEARCH, *inputs, "--prepared", "--processing", "jpeg", "--json").json["mean_recall"] > 0.9
    model = sipts.load("m.sipts")
    assert model.predict(originals(100, 2)).mean() < 0.06

    stored, marked = import_dataset(store, clean)[0], import_dataset(store, "a.npy", prepared=True)[0]
    [job] = submit(store, stored.id, {"a": marked.id}, model.lineage.settings)
    assert store.jobs.plan(job).clean.digest == model.lineage.clean


@pytest.fixture
def prepared_search(cli, clean):
    for name, seed in ("a", 1), ("b", 2):
        np.save(name, dense(np.array([prepare(PIPELINE, image) for image in originals(40, seed)])))
    return lambda images=clean: cli(
        *SEARCH, "--clean", images, "--attack", "a=a.npy", *OPTIONS, "--prepared", "--strict"
    )


def test_originals_are_known_again_after_a_search_of_their_prepared_pixels(prepared_search, clean):
    assert prepared_search().status == 0
    model = sipts.load("m.sipts")
    assert sipts.evaluate(model, clean, {"new": attacked(5, 9)}).clean_images == model.test.clean_images < 50


def test_prepared_images_take_no_other_pipeline(cli, prepared_search, store):
    prepared_search()
    assert "cannot have another" in cli("jobs", "clone", 1, "--resize", 30, "--crop", 20).err
    job = store.jobs.get(1)
    with pytest.raises(sipts.SiptsError, match="20×20 are marked as prepared"):
        submit(store, job.clean_id, job.attacks, sipts.Settings.of(crop=16))


def test_adding_an_attack_never_prepares_images_twice(cli, prepared_search, store):
    np.save("clean.npy", [prepare(PIPELINE, image) for image in originals(80, 0)])
    for unmarked in "clean.npy", "a.npy":
        import_dataset(store, unmarked)
    prepared_search("clean.npy")
    assert cli("models", "add-attack", "m.sipts", "--attack", "b=b.npy", "--prepared", "--out", "n.sipts").status == 0
    assert store.jobs.get(2).clean_id == store.jobs.get(1).clean_id


def test_a_prepared_copy_keeps_its_links_and_how_it_was_saved(tmp_path):
    links = {f"{n}.jpg": f"{n + 1:02x}{'0' * 30}+{n % 2 + 1:032x}" for n in range(6)}
    for name, image in zip(links, originals(6, 0), strict=True):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "originals.json").write_text(json.dumps(links))
    blobs = {}
    copy = prepared_copy(blobs, make_dataset(tmp_path, blobs), PIPELINE, blobs)
    assert copy == make_dataset(tmp_path, blobs, pipeline=PIPELINE) and copy.lossy == 6 and copy.patterns
