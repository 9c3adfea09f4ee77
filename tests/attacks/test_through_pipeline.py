"""Originals are attacked at their own size, and judged through the real resize and crop."""

import io
from typing import get_args
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sipts.attacks import clean_images
from sipts.attacks.catalogue import NAMES, PATTERNS, WITH_EPS
from sipts.attacks.classifier import logits, to_floats
from sipts.attacks.generate import generate
from sipts.attacks.resampling import approximately_prepared, to_original, to_prepared
from sipts.errors import SiptsError
from sipts.images.batch import digest
from sipts.images.preparing import prepare
from sipts.images.provenance_files import original_and_pattern
from sipts.images.recorded_pipelines import recorded_pipeline
from sipts.pipeline import Interpolation, Pipeline
from tests.attacks import tiny

PIPELINE = Pipeline(resize=13, crop=12)
SIZES = [(40, 44), (61, 57), (10, 10), (40, 44)]

sides = st.integers(2, 40)
shapes = st.tuples(sides, sides)
pipelines = st.builds(
    Pipeline,
    resize=st.none() | sides | shapes,
    crop=st.none() | shapes,
    interpolation=st.sampled_from(get_args(Interpolation)),
)
quick = settings(max_examples=150, deadline=None, derandomize=True)


def predicted(image, pipeline=PIPELINE):
    return logits(tiny.classifier(), to_floats(prepare(pipeline, image)[None])).argmax()


@pytest.mark.parametrize("name", NAMES)
def test_every_attack_saves_originals_that_fool_through_the_real_pipeline(out, name):
    pixels, labels = tiny.images(4)
    originals = tiny.enlarged(pixels, SIZES)
    options = {"eps": "40/255" if name in WITH_EPS else None, "patterns": 1 if name in PATTERNS else None}
    summary = generate(tiny.classifier(), originals, name, out, labels=labels, pipeline=PIPELINE, **options)
    assert summary.misclassified == 0
    # A pattern is shared, and one pixel that JSMA saturates cannot always be had from the original.
    assert summary.resisted == 0 or name in (*PATTERNS, "jsma")
    for file, (image, original) in tiny.contents(out).items():
        clean = originals[tiny.position(file)]
        assert (image.shape, original_and_pattern(original)[0]) == (clean.shape, digest(clean))
        assert predicted(image) != labels[tiny.position(file)]
        assert name not in WITH_EPS or np.abs(image.astype(int) - clean).max() <= 40


@quick
@given(pipelines, shapes)
def test_the_matrices_give_what_the_real_pipeline_gives_but_for_rounding(pipeline, size):
    image = np.random.default_rng(0).integers(100, 156, (*size, 3), np.uint8)
    if pipeline.interpolation == "opencv-area" and len(set(np.sign(np.subtract(pipeline.resized(*size), size)))) > 1:
        return  # OpenCV then uses another method for both axes.
    error = approximately_prepared(pipeline, to_floats(image)) - to_floats(prepare(pipeline, image))
    assert np.abs(error).max() * 255 < 1.5


@quick
@given(pipelines, shapes)
def test_stretching_never_exceeds_a_bound_and_transposing_gives_the_gradient(pipeline, size):
    ones = torch.ones(1, *pipeline.prepared(*size))
    stretched = to_original(pipeline, size)(ones)
    assert stretched.shape == (1, *size)
    assert 0 < stretched.max() <= 1 + 1e-6

    view, image = to_prepared(pipeline, size), torch.zeros(1, *size, requires_grad=True)
    weights = ones.cumsum(1) + ones.cumsum(2) / 7
    assert torch.allclose(view.transposed()(weights), torch.autograd.grad(view(image), image, weights)[0], atol=1e-2)


def batch_sizes(originals, out):
    sizes = set()
    counting = tiny.Calling(lambda images: sizes.add(len(images)) or tiny.classifier()(images))
    generate(counting, originals, "fgsm", out, eps=0.2, pipeline=PIPELINE)
    return sizes


def test_mixed_sizes_share_a_batch_unless_they_are_large(out, monkeypatch):
    originals = tiny.enlarged(tiny.images(8)[0], SIZES)
    assert batch_sizes(originals, out) == {1, 8}
    monkeypatch.setattr(clean_images, "BATCH_ORIGINAL_VALUES", 3 * 61 * 57)
    assert max(batch_sizes(originals, out)) == 2


def test_jpeg_pgd_survives_a_jpeg_that_undoes_pgd(out):
    """The classifier's weights are in the finest detail, which JPEG removes first."""
    rows, columns = np.mgrid[:16, :16]
    weights = torch.tensor((-1.0) ** (rows + columns) + 0.8 * np.sin(columns * np.pi / 4)).float()
    model = tiny.Calling(lambda x: torch.stack([0 * x.sum((1, 2, 3)) + 0.8, (x[:, 0] * weights).sum((1, 2))], 1))
    flat = np.arange(100, 160, 5, dtype=np.uint8)[:, None, None, None].repeat(16, 1).repeat(16, 2)

    def survivors(name):
        generate(model, flat, name, out, eps="3/255")
        images = []
        for image, _ in tiny.contents(out).values():
            Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
            images.append(np.array(Image.open(file))[..., None])
        return (logits(model, to_floats(np.stack(images))).argmax(1) == 1).sum(), len(images)

    assert survivors("pgd") == (0, 12)
    surviving, kept = survivors("jpeg_pgd")
    assert surviving == kept >= 6


def test_the_pipeline_is_read_from_the_zip_or_its_folder(clean, out, tmp_path):
    generate(tiny.classifier(), clean, "fgsm", out)
    assert [recorded_pipeline(path) for path in (out, clean, clean / "0/0.png", tmp_path / "absent")] == [None] * 4

    generate(tiny.classifier(), clean, "fgsm", out, pipeline=PIPELINE)
    with ZipFile(out) as archive:
        archive.extractall(tmp_path / "unpacked")
    assert recorded_pipeline(out) == recorded_pipeline(str(tmp_path / "unpacked")) == PIPELINE

    (tmp_path / "unpacked/pipeline.json").write_text('{"resize": 0}')
    with pytest.raises(SiptsError, match="not a pipeline: resize"):
        recorded_pipeline(tmp_path / "unpacked")
    (tmp_path / "unpacked/originals.json").unlink()
    assert recorded_pipeline(tmp_path / "unpacked") is None


def test_an_image_that_the_pipeline_cannot_take_is_named(clean, out):
    Image.new("RGB", (9000, 1)).save(clean / "0/strip.png")
    with pytest.raises(SiptsError, match=r"strip\.png: once resized"):
        generate(tiny.classifier(), clean, "fgsm", out, pipeline=Pipeline(resize=256, crop=12))
