import gzip
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sipts.errors import SiptsError
from sipts.images import batching, files, limits, parallel
from sipts.images.batch import Unreadable, digest
from sipts.images.dataset import make_dataset
from sipts.images.read import read

NAMES = ["2.PNG", "10.jpg", "a/no suffix", "a b/été 猫 [1].png", "class 9/0.png", "class 10/0.png"]
CLUTTER = [".DS_Store", "._2.png", "Thumbs.db", "labels.csv", "__MACOSX/._2.png", "._inner.zip"]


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
    monkeypatch.setattr(parallel, "SMALL_FILE_BYTES", 500)
    monkeypatch.setattr(batching, "BATCH_BYTES", 8 * images[0].size)
    batches = list(read(tmp_path))
    assert [len(batch) for batch in batches] == [8, 8, 4, 1, 9]
    assert [digest(image) for batch in batches for image in batch.pixels] == [digest(image) for image in images]


@pytest.mark.parametrize("form", ["folder", "zip"])
def test_originals_are_relative_to_their_file(photos, tmp_path, form):
    folder = write(tmp_path / "set", ["pgd/7/a.png", "pgd/7/b.png"], photos(2))
    (folder / "pgd/originals.json").write_text(json.dumps({"7/b.png": "ab" * 16}))
    (folder / "originals.json").write_text("{}")
    (batch,) = read(packed(folder, form), pytest.fail)
    assert list(batch.originals) == ["", "ab" * 16]


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names that are not UTF-8")
def test_odd_folder_entries(photos, tmp_path):
    write(tmp_path, [os.fsdecode(b"caf\xe9.png")], photos(1))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    os.mkfifo(tmp_path / "pipe.png")
    batch, gone, pipe = read(tmp_path)
    assert batch.sources[0].encode().endswith(rb"caf\udce9.png")
    assert "not a file" in gone.error and "not a file" in pipe.error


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


@pytest.mark.parametrize("form", ["folder", "zip", "tar"])
def test_hidden_images_are_read(photos, tmp_path, pixels_of, form):
    names = [".0.png", "._1.png", ".cache/2.png", "__MACOSX/3"]
    pixels = pixels_of(packed(write(tmp_path / "set", names, photos(4)), form))
    assert sorted(map(digest, pixels)) == sorted(map(digest, photos(4)))


@pytest.mark.parametrize("form", ["folder", "zip", "tar"])
def test_whatever_may_hold_images_is_reported(photos, tmp_path, form):
    folder, (first, second) = write(tmp_path / "set", ["0.png"], photos(1)), map(Image.fromarray, photos(2))
    np.save(folder / "adv.npy", photos(2))
    shutil.copy(folder / "adv.npy", folder / "._renamed")
    shutil.copy(shutil.make_archive(tmp_path / "inner", "zip", folder), folder / "inner.zip")
    first.save(folder / "animated", "GIF", save_all=True, append_images=[second])
    first.save(folder / "icon.txt", "ICO")
    first.save(folder / "targa.tga")
    (folder / "cut").write_bytes((folder / "0.png").read_bytes()[:100])
    (folder / "adv.pt").write_bytes(b"\x80\x02")
    suspects = {path.name for path in folder.iterdir()} - {"0.png"}

    np.save(folder / "labels.npy", np.arange(400))
    shutil.copy(folder / "inner.zip", folder / "labels.xlsx")
    (folder / "README").write_text("Python made these, in a BMW.")
    (folder / ".gitkeep").touch()
    skipped = []
    unjudged = [item.source for item in read(packed(folder, form), skipped.append) if isinstance(item, Unreadable)]
    assert {source.rpartition("/")[2] for source in unjudged} == suspects
    assert {source.rpartition("/")[2] for source in skipped} == {"labels.npy", "labels.xlsx", "README", ".gitkeep"}


@pytest.mark.parametrize("form", ["folder", "zip", "tar"])
def test_a_large_image_with_no_suffix_is_reported(photos, tmp_path, monkeypatch, form):
    folder = write(tmp_path / "set", ["upload"], photos(1))
    (folder / "log").write_text("line\n" * 100)
    monkeypatch.setattr(files, "MAX_CLUTTER_BYTES", 100)
    (item,) = read(packed(folder, form))
    assert item.source.endswith("upload") and "limit" in item.error


def test_a_link_in_a_tar_is_reported(photos, tmp_path):
    folder = write(tmp_path / "set", ["0.png"], photos(1))
    (folder / "1.png").hardlink_to(folder / "0.png")
    _, link = read(packed(folder, "tar"))
    assert link.source.endswith("1.png") and "link" in link.error


@pytest.mark.parametrize("form", ["folder", "zip"])
@pytest.mark.parametrize(
    "text", ['{"0.png": "ab', "[1, 2]", '{"0.png": 7}', '{"0.png": "cat.png"}', json.dumps({"0.jpg": "ab" * 16})]
)
def test_malformed_originals_are_refused(photos, tmp_path, form, text):
    folder = write(tmp_path / "set", ["0.png", "1.png"], photos(2))
    (folder / "originals.json").write_text(text)
    with pytest.raises(SiptsError, match=r"originals\.json: .*mend it"):
        make_dataset(packed(folder, form), {})


@pytest.fixture(scope="module")
def tar(photos, tmp_path_factory):
    """The bytes of a tar of four BMP files, where each header starts, and a folder to write in."""
    folder, buffer = tmp_path_factory.mktemp("tar"), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for n, image in enumerate(photos(4)):
            Image.fromarray(image).save(folder / "image.bmp")
            archive.add(folder / "image.bmp", f"{n}.bmp")
    with tarfile.open(fileobj=io.BytesIO(buffer.getvalue())) as archive:
        return buffer.getvalue(), [member.offset for member in archive], folder


TAR_DAMAGE = {
    "cut": lambda data, header, at: data[: header + at],
    "changed": lambda data, header, at: data[: header + at % 140] + b"#" + data[header + at % 140 + 1 :],
    "blanked": lambda data, header, at: data[:header] + bytes(512) + data[header + 512 :],
    "followed by another": lambda data, header, at: data + data[header:],
}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(TAR_DAMAGE)), st.integers(0, 3), st.integers(0, 3000), st.booleans())
def test_a_damaged_tar_never_ends_quietly(tar, damage, member, at, compressed):
    whole, headers, folder = tar
    data = TAR_DAMAGE[damage](whole, headers[member], at)
    (folder / "set.tar").write_bytes(gzip.compress(data) if compressed else data)
    with pytest.raises(SiptsError, match="damaged or cut short"):
        list(read(folder / "set.tar"))


def test_a_compressed_tar_must_match_its_checksum(tar):
    whole, headers, folder = tar
    data = bytearray(gzip.compress(whole + bytes(1 << 18), compresslevel=0))
    data[headers[2] + 1000] ^= 1
    (folder / "set.tar.gz").write_bytes(data)
    with pytest.raises(SiptsError, match="damaged or cut short"):
        list(read(folder / "set.tar.gz"))
