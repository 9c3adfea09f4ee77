"""Adding images on the Datasets page."""

import io

from PIL import Image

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
