import hashlib

import numpy as np
import pytest
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import dataset as dataset_module
from sipts.images.batch import Batch, with_channels
from sipts.images.chunks import load_chunk, sources
from sipts.images.dataset import Dataset, image_at, make_dataset
from sipts.pipeline import Pipeline


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(dataset_module, "CHUNK_BYTES", 10_000)


def test_images_come_back_in_order(photos):
    images = [*photos(9), *photos(2, channels=1), *photos(1, 80, 90), *photos(3, 7, 5), photos(1)[0]]
    blobs, seen = {}, []
    dataset = make_dataset(images, blobs, seen.append)

    loaded = [image for chunk in dataset.chunks for run in load_chunk(blobs, chunk.hash) for image in run]
    assert all(np.array_equal(*pair) for pair in zip(loaded, images, strict=True))
    assert [name for chunk in dataset.chunks for name in sources(blobs, chunk)] == [f"[{i}]" for i in range(16)]
    assert image_at(blobs, dataset, 10)[0] == "[10]"
    assert np.array_equal(image_at(blobs, dataset, 10)[1], images[10])
    with pytest.raises(IndexError):
        image_at(blobs, dataset, 16)

    assert [chunk.count for chunk in dataset.chunks] == [4, 4, 3, 1, 4]
    assert seen == [4, 8, 11, 12, 16]
    assert sum(chunk.values for chunk in dataset.chunks) == sum(image.size for image in images)
    assert (dataset.count, dataset.colour, dataset.duplicates) == (16, True, 1)
    assert (str(dataset.sizes), dataset.sizes.commonest[0]) == ("5×7 to 90×80", (24, 32, 12))
    assert dataset.blob_hashes() == set(blobs) == {hashlib.sha256(blob).hexdigest() for blob in blobs.values()}
    assert Dataset.model_validate_json(dataset.model_dump_json()) == dataset


def test_the_form_leaves_no_trace(photos):
    grey = photos(30, channels=1)
    datasets = [make_dataset(form, {}) for form in (grey, with_channels(grey, 3), list(grey / 255))]
    assert len({(d.digest, d.colour, *(chunk.hash for chunk in d.chunks)) for d in datasets}) == 1
    assert not datasets[0].colour
    assert make_dataset(grey[1:], {}).digest != datasets[0].digest


def test_lossy_and_skipped_files(photos, tmp_path):
    for name, image in zip(["0.png", "1.jpg", "2.jpg"], photos(3), strict=True):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "labels.csv").write_text("0,cat")
    dataset = make_dataset(tmp_path, {})
    assert (dataset.lossy, dataset.skipped, dataset.skipped_names) == (2, 1, (str(tmp_path / "labels.csv"),))


def test_encodings_are_tallied(photos, tmp_path):
    saving = {
        "a.png": {},
        "b.webp": {"lossless": True},
        "c.webp": {},
        "d.avif": {},
        "e.tiff": {"compression": "jpeg"},
        **{f"{n}.jpg": {"quality": quality} for n, quality in enumerate([75, 75, 75, 30, 96])},
        "camera.jpg": {"qtables": [[1] * 32 + [2] * 32]},
    }
    for (name, options), image in zip(saving.items(), photos(len(saving)), strict=True):
        Image.fromarray(image).save(tmp_path / name, **options)
    dataset = make_dataset([tmp_path, photos(2), Image.open(tmp_path / "0.jpg")], {})
    singles = dict.fromkeys(["webp", "avif", "jpeg", "jpeg 30", "jpeg 96", "jpeg 99"], 1)
    assert dataset.encodings == {"jpeg 75": 4, "lossless": 2, "unknown": 2, **singles}
    assert dataset.lossy == 10 and dataset.saved_as.startswith("jpeg 75 (4), ")


def test_a_dataset_knows_whether_it_has_been_through_the_pipeline(photos):
    pipeline = Pipeline(resize=12, crop=10)
    for options, size, prepared in [
        ({}, "32×24", False),
        ({"pipeline": pipeline.model_copy(update={"resize": None, "crop": None})}, "32×24", False),
        ({"pipeline": pipeline}, "10×10", True),
        ({"prepared": True}, "32×24", True),
        ({"pipeline": Pipeline(resize=48, crop=(24, 32)), "prepared": True}, "32×24", True),
        ({"pipeline": pipeline, "prepared": True}, "10×10", True),
    ]:
        dataset = make_dataset(photos(2), {}, **options)
        assert (str(dataset.sizes), dataset.prepared) == (size, prepared)


def test_broken_images_are_left_out_and_each_is_named(photos, tmp_path, caplog):
    for n, image in enumerate(photos(3)):
        Image.fromarray(image).save(tmp_path / f"{n}.png")
    whole = make_dataset(tmp_path, {})
    (tmp_path / "1a.png").write_text("broken")
    Image.new("RGBA", (8, 8)).save(tmp_path / "1b.png")
    dataset = make_dataset(tmp_path, {})
    assert (dataset.digest, dataset.unreadable) == (whole.digest, 2)
    for (name, cause), item, message in zip(
        [("1a.png", "not an image"), ("1b.png", "transparent")], dataset.unreadable_files, caplog.messages, strict=True
    ):
        assert item.source.endswith(name) and cause in item.error
        assert name in message and cause in message
    assert Dataset.model_validate_json(dataset.model_dump_json()) == dataset

    for name in "3.png", "4.png":
        (tmp_path / name).write_text("broken")
    with pytest.raises(SiptsError, match=r"1a\.png: not an image.*1b\.png: has transparent.*4 of 7 cannot be read"):
        make_dataset(tmp_path, {})


@pytest.mark.parametrize("sizes", [[40], [3, 5, 4, 28], [1] * 40, [7, 3, 30]])
def test_chunks_hold_each_image_once_however_the_stream_was_batched(photos, monkeypatch, sizes):
    images, blobs = photos(40), {}
    monkeypatch.setattr("sipts.images.dataset.CHUNK_BYTES", 8 * images[0].size)
    dataset = make_dataset([Batch(part, ["x"] * len(part)) for part in np.split(images, np.cumsum(sizes)[:-1])], blobs)
    assert [chunk.count for chunk in dataset.chunks] == [8] * 5
    assert np.array_equal([image_at(blobs, dataset, n)[1] for n in range(40)], images)
