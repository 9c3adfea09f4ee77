"""Adding images on the Datasets page."""

import io

import numpy as np
import pytest
import torch
from PIL import Image

from sipts import SiptsError
from sipts_dashboard.allowed_folders import Folders
from sipts_dashboard.uploads import import_uploads


def png(level):
    buffer = io.BytesIO()
    Image.new("L", (8, 8), level).save(buffer, "PNG")
    return buffer.getvalue()


def html(shown):
    return "\n".join(element.proto.body for element in shown.get("html"))


def read_path(shown, path):
    next(field for field in shown.text_input if field.label == "Path").set_value(str(path))
    next(button for button in shown.button if button.label == "Read path").click()
    assert not shown.run().exception
    return html(shown)


def test_an_upload_keeps_its_good_images_and_the_page_lists_the_rest(store, view):
    stored, _ = import_uploads(store, [("a.png", png(1)), ("b.png", png(2)), ("<b>.png", b"broken")], "mine")
    assert stored.images == 2
    assert ">&lt;b&gt;.png</td>" in html(view("datasets", dataset=str(stored.id)))


def test_reading_a_path_says_what_was_left_out(store, view, tmp_path):
    (tmp_path / "good.png").write_bytes(png(1))
    (tmp_path / "bad.png").write_bytes(b"broken")
    said = read_path(view("datasets"), tmp_path)
    assert "Left out 1 file" in said and "bad.png" in said and "not an image" in said
    assert store.datasets.page()[0].images == 1


def test_no_pytorch_file_is_opened(store, view, tmp_path, monkeypatch):
    torch.save(torch.zeros(2, 3, 8, 8), path := tmp_path / "adv.pt")
    monkeypatch.setattr(torch, "load", pytest.fail)
    assert "command line or in Python" in read_path(view("datasets"), path)
    with pytest.raises(SiptsError, match=r"^adv\.pt: .*command line or in Python"):
        import_uploads(store, [("adv.pt", path.read_bytes())], "mine")


def test_a_key_leads_no_path_out_of_the_roots(tmp_path):
    (root := tmp_path.resolve() / "data").mkdir()
    for folder in root, tmp_path:
        np.savez(folder / "a.npz", x=np.zeros((2, 8, 8)))
    (root / "link.npz").symlink_to(tmp_path / "a.npz")
    assert Folders((root,)).checked(f"{root}/a.npz:x") == root / "a.npz:x"
    with pytest.raises(SiptsError, match="not under a folder"):
        Folders((root,)).checked(f"{root}/link.npz:x")


def test_a_dataset_is_marked_as_prepared(store, view, tmp_path):
    (tmp_path / "a.png").write_bytes(png(1))
    shown = view("datasets")
    shown.checkbox("prepared Read path").check()
    next(field for field in shown.text_input if field.label == "Path").set_value(str(tmp_path))
    next(button for button in shown.button if button.label == "Read path").click().run()
    import_uploads(store, [("b.png", png(2))], "uploaded", prepared=True)
    for dataset in 1, 2:
        assert "<dt>Prepared</dt><dd>yes</dd>" in html(view("datasets", dataset=str(dataset)))
