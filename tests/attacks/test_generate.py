import copy

import numpy as np
import pytest
import torch
from PIL import Image

from sipts.attacks import generate as generate_module
from sipts.attacks.catalogue import WITHOUT_GRADIENTS
from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.generate import AttackSummary, generate
from sipts.errors import SiptsError
from sipts.images.batch import digest
from sipts.pipeline import Pipeline
from tests.attacks import tiny


def interrupt(done, total):
    if done:
        raise KeyboardInterrupt


def test_saved_images_fool_the_classifier_and_name_their_originals(clean, out):
    summary = generate(tiny.classifier(), clean, "bim", out, eps="32/255")
    originals = {digest(image): (image, label) for image, label in zip(*tiny.images(12), strict=True)}
    assert summary.labelled
    assert summary.kept == len(tiny.contents(out)) == 12
    for name, (pixels, original) in tiny.contents(out).items():
        image, label = originals.pop(original)
        assert name.startswith(f"{label}/")
        assert np.abs(pixels.astype(int) - image).max() <= 32
        assert logits(tiny.classifier(), to_floats(pixels[None])).argmax() != label
    assert set(out.parent.iterdir()) == {clean, out}


def test_misclassified_images_are_left_out(tmp_path, out):
    clean = tiny.write_folder(tmp_path / "clean", tiny.images(6)[0], [0] * 6)
    summary = generate(tiny.classifier(), clean, "bim", out)
    assert (summary.misclassified, summary.kept) == (4, 2)


@pytest.mark.parametrize("folder", ["stripes", "2024"])
def test_without_class_folders_predictions_stand_in(tmp_path, out, folder):
    clean = tiny.write_folder(tmp_path / "clean", tiny.images(6)[0], [folder] * 6)
    summary = generate(tiny.classifier(), clean, "bim", out)
    assert (summary.labelled, summary.misclassified, summary.kept) == (False, 0, 6)


def test_a_grey_file_among_colour_ones_is_attacked_in_colour(clean, out):
    tiny.write_folder(clean, *tiny.images(1, channels=1))
    assert generate(tiny.classifier(), clean, "bim", out).kept == 12


def test_limit_draws_from_all_classes(tmp_path, out):
    clean = tiny.write_folder(tmp_path / "clean", *tiny.images(60))
    assert generate(tiny.classifier(), clean, "bim", out, limit=15, targeted=True).images == 15
    assert {name[0] for name in tiny.contents(out)} == {"0", "1", "2"}


def test_destruction_rate_counts_only_successful_attacks():
    summary = AttackSummary("cw", None, False, True, misclassified=10, resisted=20, destroyed=1, kept=3)
    assert summary.destruction_rate == 0.25


def test_a_resumed_run_skips_finished_work_and_writes_the_same_bytes(tmp_path, out, monkeypatch):
    clean = tiny.write_folder(tmp_path / "clean", *tiny.images(40))
    unbroken = generate(tiny.classifier(), clean, "pgd", tmp_path / "unbroken.zip")
    with pytest.raises(KeyboardInterrupt):
        generate(tiny.classifier(), clean, "pgd", out, progress=interrupt)
    assert not out.exists()

    attacked, attack_batch = [], generate_module.attack_batch

    def counting(classifier, attack, pixels, *rest, **options):
        attacked.append(len(pixels))
        return attack_batch(classifier, attack, pixels, *rest, **options)

    monkeypatch.setattr(generate_module, "attack_batch", counting)
    assert generate(tiny.classifier(), clean, "pgd", out) == unbroken
    assert attacked == [8]
    assert out.read_bytes() == (tmp_path / "unbroken.zip").read_bytes()


def test_refuses_to_resume_a_different_run(clean, out):
    with pytest.raises(KeyboardInterrupt):
        generate(tiny.classifier(), clean, "fgsm", out, progress=interrupt)
    retrained = copy.deepcopy(tiny.classifier())
    retrained[0].bias += 0.01
    (clean / "0/0.png").unlink()
    with pytest.raises(SiptsError, match="differs in attack, pipeline, seed, classifier, clean images:"):
        generate(retrained, clean, "bim", out, seed=1, pipeline=Pipeline(crop=12))


def test_someone_elses_folder_is_left_alone(clean, out):
    theirs = tiny.write_folder(out.with_name("out.zip.partial"), *tiny.images(1))
    with pytest.raises(SiptsError, match="in the way"):
        generate(tiny.classifier(), clean, "fgsm", out)
    assert (theirs / "0/0.png").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.tar", {}, "should be a .zip"),
        ("clean/out.zip", {}, "outside the clean"),
        ("out.zip", {"limit": 0}, "at least 1"),
        ("out.zip", {"patterns": 2}, "only universal and patch"),
        ("out.zip", {"labels": [0, 1]}, "12 whole numbers"),
        ("out.zip", {"labels": [0.5] * 12}, "12 whole numbers"),
        ("out.zip", {"labels": range(12)}, "go up to 11, but the classifier has 3"),
        ("out.zip", {"seed": -1}, "0 or more"),
        ("out.zip", {"eps": "1/255"}, "nothing to save.* 12 resisted"),
    ],
)
def test_refusals_leave_nothing_behind(tmp_path, clean, name, options, message):
    with pytest.raises(SiptsError, match=message):
        generate(tiny.classifier(), clean, "fgsm", tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [clean]


def test_refuses_an_output_that_cannot_be_written(tmp_path, clean):
    (tmp_path / "file").touch()
    with pytest.raises(SiptsError, match="cannot write"):
        generate(tiny.classifier(), clean, "fgsm", tmp_path / "file/out.zip")


def test_refuses_a_broken_image(clean, out):
    (clean / "1/broken.png").write_text("not a picture")
    with pytest.raises(SiptsError, match=r"broken\.png"):
        generate(tiny.classifier(), clean, "fgsm", out)


def test_refuses_a_size_that_the_classifier_rejects(clean, out):
    Image.new("RGB", (30, 20), "red").save(clean / "2/wide.png")
    with pytest.raises(SiptsError, match="rejects images of 3×20×30"):
        generate(tiny.classifier(), clean, "fgsm", out)
    assert list(out.parent.iterdir()) == [clean]


@pytest.mark.parametrize("name", WITHOUT_GRADIENTS)
def test_attacks_that_need_no_gradients_never_ask_for_them(clean, out, name):
    asked = []
    sealed = tiny.Calling(lambda images: asked.append(images.requires_grad) or tiny.classifier()(images.detach()))
    summary = generate(sealed, clean, name, out, limit=3)
    assert (summary.resisted, any(asked)) == (0, False)
    with pytest.raises(SiptsError, match=f"no gradients.*{name}"):
        generate(sealed, clean, "fgsm", out)


def test_hopskipjump_needs_only_the_class(clean, out):
    one_hot = tiny.Calling(lambda images: torch.eye(3)[tiny.classifier()(images).argmax(1)])
    assert generate(one_hot, clean, "hopskipjump", out, limit=3).resisted == 0


def test_a_failed_write_keeps_the_old_zip(out):
    def failing():
        yield Example("0/0.png", tiny.images(1)[0][0])
        raise KeyboardInterrupt

    out.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_dataset(out, failing())
    assert out.read_text() == "old"
    assert list(out.parent.iterdir()) == [out]
