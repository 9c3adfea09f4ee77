import copy
import json
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from PIL import Image

from sipts.attacks import generate as generate_module
from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.dataset import Example, write_dataset
from sipts.attacks.generate import Summary, generate
from sipts.errors import SiptsError
from sipts.images.batch import digest
from tests.attacks import tiny


def contents(path):
    """Each member's pixels and its original's digest, by name."""
    with ZipFile(path) as archive:
        originals = json.loads(archive.read("originals.json"))
        assert archive.namelist() == [*originals, "originals.json"]
        return {name: (np.array(Image.open(archive.open(name))), original) for name, original in originals.items()}


def interrupt(done, total):
    if done:
        raise KeyboardInterrupt


def test_saved_images_fool_the_classifier_and_name_their_originals(clean, out):
    summary = generate(tiny.classifier(), clean, "bim", out, eps="32/255")
    originals = {digest(image): (image, label) for image, label in zip(*tiny.images(12), strict=True)}
    assert summary.labelled
    assert summary.kept == len(contents(out)) == 12
    for name, (pixels, original) in contents(out).items():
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
    assert {name[0] for name in contents(out)} == {"0", "1", "2"}


def test_destruction_rate_counts_only_successful_attacks():
    summary = Summary("cw", None, False, True, misclassified=10, resisted=20, destroyed=1, kept=3)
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
    with pytest.raises(SiptsError, match="differs in attack, seed, classifier, clean images:"):
        generate(retrained, clean, "bim", out, seed=1)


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


def test_only_local_search_attacks_a_classifier_without_gradients(clean, out):
    class Sealed(torch.nn.Module):
        def forward(self, images):
            return tiny.classifier()(images).detach()

    with pytest.raises(SiptsError, match="no gradients"):
        generate(Sealed(), clean, "fgsm", out)
    assert generate(Sealed(), clean, "localsearch", out, limit=2).kept == 2


def test_a_failed_write_keeps_the_old_zip(out):
    def failing():
        yield Example("0/0.png", tiny.images(1)[0][0])
        raise KeyboardInterrupt

    out.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_dataset(out, failing())
    assert out.read_text() == "old"
    assert list(out.parent.iterdir()) == [out]
