"""Files that come in from a user or the server's disk, and that go out as CSV."""

import csv

import cv2
import numpy as np
import pytest

from sipts import SiptsError
from sipts_dashboard.allowed_folders import SETTING, Folders
from sipts_dashboard.ui.tables import Column, as_csv
from sipts_dashboard.uploads import import_uploads, named


def png(level):
    return cv2.imencode(".png", np.full((8, 8), level, np.uint8))[1].tobytes()


def test_only_a_local_user_may_read_any_path(tmp_path):
    assert Folders.configured(local=True).checked(str(tmp_path)) == tmp_path.resolve()
    with pytest.raises(SiptsError, match=SETTING):
        Folders.configured(local=False).checked(str(tmp_path))


def test_roots_confine_paths_and_links(tmp_path, monkeypatch):
    root, beside = tmp_path.resolve() / "data", tmp_path / "data-private"
    (root / "clean").mkdir(parents=True)
    (root / "clean" / "loop").symlink_to(root)
    beside.mkdir()
    monkeypatch.setenv(SETTING, str(root))
    folders = Folders.configured(local=True)
    assert str(folders.checked(f"{root}/clean")) in folders.suggestions()

    (root / "out").symlink_to(beside)
    for path in (beside, root / ".." / beside.name, root / "out", root / "clean"):
        with pytest.raises(SiptsError, match=SETTING):
            folders.checked(str(path))


def test_uploads_keep_namesakes_and_skip_clutter(store):
    files = [("a.png", png(1)), ("../../a.png", png(2)), ("é" * 300 + ".png", png(2)), ("notes.txt", b"hello")]
    stored, _ = import_uploads(store, files, "mine")
    dataset = store.datasets.content(stored.id)
    assert (dataset.count, dataset.duplicates, dataset.skipped) == (3, 1, 1)


@pytest.mark.parametrize(("name", "start"), [("a.png", "a.png: "), ("a.zip", "a.zip: "), ("a.txt", "The upload")])
def test_a_bad_upload_is_named_as_the_user_knows_it(store, name, start):
    with pytest.raises(SiptsError, match=f"^{start}"):
        import_uploads(store, [(name, b"nonsense")], "mine")


def test_only_a_name_joins_archives_and_loose_images_need_one():
    files = [("clean.zip", b"1"), ("pgd-0.03.TAR.GZ", b"2")]
    assert named(files, "") == [("clean", files[:1]), ("pgd-0.03", files[1:])]
    assert named(files, "both") == [("both", files)]
    with pytest.raises(SiptsError, match="Give these images a name"):
        named([*files, ("00003.png", b"3")], "")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t-2+3", "\t'-2+3"),
        ("a;=1+1;b", "a;'=1+1;b"),
        ('a\n "@b', "a\n' \"@b"),
        ("\uff1d1", "'\uff1d1"),
        ('a-b,"c"', 'a-b,"c"'),
        (-2.5, "-2.5"),
    ],
)
def test_a_spreadsheet_gets_no_formula_and_keeps_numbers(value, cell):
    data = as_csv([Column("@name", lambda row: row)], [value])
    assert list(csv.reader(data.decode("utf-8-sig").splitlines(keepends=True))) == [["'@name"], [cell]]
