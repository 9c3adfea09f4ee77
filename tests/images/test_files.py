import json
import os
import shutil
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import files, limits, parallel
from sipts.images import read as read_module
from sipts.images.batch import Unreadable, digest
from sipts.images.read import read

NAMES = ["2.PNG", "10.jpg", "a/no suffix", "a b/été 猫 [1].png", "class 9/0.png", "class 10/0.png"]
CLUTTER = [".DS_Store", "._2.png", "Thumbs.db", "labels.csv", "__MACOSX/._2.png", "inner.zip"]


def write(folder, names, images):
    for name, image in zip(names, images, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name, "PNG")
    return folder


def packed(folder, form):
    return folder if form == "folder" else shutil.make_archive(folder, form, folder)


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "gztar"])
def test_images_are_found_among_clutter(photos, tmp_path, form):
    pixels = photos(len(NAMES))
    folder = write(tmp_path / "set", NAMES, pixels)
    (folder / "__MACOSX").mkdir()
    for name in CLUTTER:
        (folder / name).write_bytes(b"\0\5\x16\7 not an image")
    skipped = []
    (batch,) = read(packed(folder, form), skipped.append)
    order = [next(i for i, name in enumerate(NAMES) if source.endswith(f"/{name}")) for source in batch.sources]
    assert (sorted(order) if "tar" in form else order) == list(range(len(NAMES)))
    assert np.array_equal(batch.pixels, pixels[order])
    assert len(skipped) == len(CLUTTER)


@pytest.mark.parametrize("form", ["folder", "zip", "tar", "list"])
def test_a_broken_image_is_named_in_its_place(photos, tmp_path, form):
    folder = write(tmp_path / "set", ["0.png", "2.png"], photos(2))
    (folder / "1.png").write_bytes(b"")
    before, broken, after = read(sorted(folder.iterdir()) if form == "list" else packed(folder, form))
    assert isinstance(broken, Unreadable)
    assert [name[-5:] for name in (*before.sources, broken.source, *after.sources)] == ["0.png", "1.png", "2.png"]


def test_threads_keep_the_order_and_batches_stay_small(photos, tmp_path, monkeypatch):
    images = [*photos(20), *photos(1, 90, 90), *photos(9, 8, 8)]
    write(tmp_path, [f"{i}.png" for i in range(30)], images)
    monkeypatch.setattr(parallel, "CHUNK_FILES", 4)
    monkeypatch.setattr(parallel, "BATCH_BYTES", 1000)
    monkeypatch.setattr(read_module, "BATCH_BYTES", 8 * images[0].size)
    batches = list(read(tmp_path))
    assert [len(batch) for batch in batches] == [8, 8, 4, 1, 9]
    assert [digest(image) for batch in batches for image in batch.pixels] == [digest(image) for image in images]


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_originals_are_relative_to_their_file(photos, tmp_path, form):
    folder = write(tmp_path / "set", ["pgd/7/a.png", "pgd/7/b.png"], photos(2))
    (folder / "pgd/originals.json").write_text(json.dumps({"7/b.png": "ab" * 16}))
    (folder / "originals.json").write_text("[1, 2]")
    (batch,) = read(packed(folder, form), pytest.fail)
    assert list(batch.originals) == ["", "ab" * 16]


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names that are not UTF-8")
def test_odd_folder_entries(photos, tmp_path):
    write(tmp_path, [os.fsdecode(b"caf\xe9.png")], photos(1))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    os.mkfifo(tmp_path / "pipe.png")
    batch, gone = read(tmp_path)
    assert batch.sources[0].encode().endswith(rb"caf\udce9.png")
    assert "No such file" in gone.error


def test_members_are_never_written(photos, tmp_path, pixels_of):
    folder = write(tmp_path / "set", ["0.png"], photos(1))
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("../escaped.png", (folder / "0.png").read_bytes())
    assert np.array_equal(pixels_of(folder / "a.zip"), photos(1))
    assert not list(tmp_path.rglob("escaped.png"))


def test_wrong_sources_are_named(photos, tmp_path):
    (tmp_path / "empty").mkdir()
    folder = write(tmp_path / "set", [f"{i}.png" for i in range(9)], photos(9))
    for form in "zip", "gztar":
        path = packed(folder, form)
        os.truncate(path, os.stat(path).st_size // 2)  # noqa: PTH116
    causes = {"gone": "No such file", "gone.png": "No such", "empty": "no image", "set.zip": "cut", "set.tar.gz": "cut"}
    for name, cause in causes.items():
        with pytest.raises(SiptsError, match=f"{name}: .*{cause}"):
            list(read([tmp_path / name]))


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_bomb_is_refused(tmp_path, monkeypatch, form):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/0.png").write_bytes(bytes(1 << 20))
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 0)
    with pytest.raises(SiptsError, match="expands to more than 200 times"):
        list(read(packed(tmp_path / "set", form)))


def test_an_oversized_file_is_not_read(photos, tmp_path, monkeypatch):
    write(tmp_path, ["0.png"], photos(1))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    for source in tmp_path, tmp_path / "0.png":
        assert [item.error for item in read(source)] == [limits.TOO_MANY_BYTES]
