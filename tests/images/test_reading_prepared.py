"""Reading through a pipeline."""

import io
import threading
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sipts.images import decoding, parallel
from sipts.images.batch import Batch, with_channels
from sipts.images.preparing import prepare
from sipts.images.read import decode, read
from sipts.pipeline import Interpolation, Pipeline

sides = st.integers(5, 40)
sizes = st.none() | sides | st.tuples(sides, sides)
interpolations = st.sampled_from(get_args(Interpolation))


def saved(image, format="PNG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def as_files(data, folder, pipeline):
    """What a file gives as a path, in a folder, as bytes and as a PIL image."""
    (folder / "image").write_bytes(data)
    sources = folder / "image", folder, data, Image.open(io.BytesIO(data))
    return [decode(data, "x", pipeline), *(item for source in sources for item in read(source, pipeline=pipeline))]


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(sizes, sizes, interpolations, st.tuples(sides, sides, st.sampled_from([1, 3])))
def test_every_form_is_prepared_alike(tmp_path_factory, resize, crop, interpolation, shape):
    pipeline = Pipeline(resize=resize, crop=crop, interpolation=interpolation)
    image, folder = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), tmp_path_factory.mktemp("set")
    batches = as_files(saved(Image.fromarray(image.squeeze())), folder, pipeline)
    np.save(folder / "image.npy", image)
    for source in image, [image / 255], Batch(image[None], ["x"]), folder / "image.npy":
        batches += read(source, pipeline=pipeline)
    assert len(batches) == 9
    for batch in batches:
        np.testing.assert_array_equal(batch.pixels, prepare(pipeline, image)[None])
        assert batch.pixels.flags.c_contiguous and batch.pixels.flags.writeable


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("rotate", [False, True])
def test_exif_rotation_comes_before_the_resize(photos, tmp_path, format, rotate):
    image, exif = Image.fromarray(photos(1)[0]), Image.Exif()
    exif[0x0112] = 6
    stored, pipeline = decode(saved(image, format), "x").pixels[0], Pipeline(resize=(9, 14), exif_rotation=rotate)
    upright = np.ascontiguousarray(np.rot90(stored, -1)) if rotate or format == "TIFF" else stored
    data = saved(image, format, exif=exif)
    for batch in as_files(data, tmp_path, pipeline):
        np.testing.assert_array_equal(batch.pixels[0], prepare(pipeline, upright))
    np.testing.assert_array_equal(decode(data, "x", pipeline.model_copy(update={"resize": None})).pixels[0], upright)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("background", [None, (255, 255, 255), (200, 0, 30)])
def test_transparency_is_flattened_or_dropped(photos, tmp_path, mode, background):
    data = saved(Image.fromarray(photos(1, channels=4)[0]).convert(mode))
    rgba = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))
    alpha = rgba[..., 3:] / 255
    expected = rgba[..., :3] if background is None else np.rint(rgba[..., :3] * alpha + background * (1 - alpha))
    pipeline = Pipeline(background=background)
    batches = as_files(data, tmp_path, pipeline)
    for array in rgba, np.stack([rgba, rgba]).transpose(0, 3, 1, 2) / 255:
        batches += read(array, pipeline=pipeline)
    for batch in batches:
        np.testing.assert_array_equal(with_channels(batch.pixels, 3)[-1], expected)


def test_an_image_that_cannot_be_prepared_spares_the_others(photos):
    thin = np.zeros((5, 60_000, 3), np.uint8)
    sources = [thin, saved(Image.fromarray(thin)), Image.fromarray(thin), photos(1)[0]]
    *unreadable, batch = read(sources, pipeline=Pipeline(resize=256))
    assert [(item.source, "once resized" in item.error) for item in unreadable] == [(f"[{n}]", True) for n in range(3)]
    assert list(batch.sources) == ["[3]"]


def test_enlarged_images_come_in_small_batches_with_their_names(photos, monkeypatch):
    monkeypatch.setattr(parallel, "BATCH_BYTES", 2 * 99 * 99 * 3)
    batch = Batch(photos(5), list("abcde"), originals=list("01234"))
    batches = list(read(batch, pipeline=Pipeline(resize=(99, 99))))
    assert ["".join([*part.sources, *part.originals]) for part in batches] == ["ab01", "cd23", "e4"]


def test_files_are_prepared_in_the_decoding_threads(photos, monkeypatch):
    threads = set()

    def spy(pipeline, image):
        threads.add(threading.current_thread().name)
        return prepare(pipeline, image)

    monkeypatch.setattr(decoding, "prepare", spy)
    monkeypatch.setattr(parallel, "CHUNK_FILES", 1)
    (batch,) = read([saved(Image.fromarray(image), "BMP") for image in photos(6, 64, 64)], pipeline=Pipeline(crop=8))
    assert np.array_equal(batch.pixels, photos(6, 64, 64)[:, 28:36, 28:36])
    assert threads and all(name.startswith("sipts-decode") for name in threads)
