import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def folder(cli, found, sets):
    """Clean, attacked, clean, attacked, and broken."""
    clean, attacked = np.load(sets["clean"])[found.model.score(sets["clean"]).argsort()], np.load(sets["signs"])
    Path("in").mkdir()
    for n, image in enumerate([clean[0], attacked[0], clean[1], attacked[1]]):
        Image.fromarray(image).save(f"in/{n}.png", compress_level=0)
    Path("in/4.png").write_bytes(b"no image")
    return Path("in")


def verdicts(ran):
    return list(map(json.loads, ran.out.splitlines()))


def test_flagged_hides_no_unjudged_image_and_still_counts_all(cli, model, folder):
    ran = cli("detect", model, folder, "--flagged", "--json")
    assert [verdict["source"] for verdict in verdicts(ran)] == ["in/1.png", "in/3.png", "in/4.png"]
    assert (ran.status, "Flagged 2 of 5" in ran.err) == (2, True)


def test_sorting_goes_across_paths(cli, model, folder):
    unjudged, *judged = verdicts(cli("detect", model, "in/0.png", folder, "--sort", "--json"))
    scores = [verdict["score"] for verdict in judged]
    assert (unjudged["source"], len(scores), scores) == ("in/4.png", 5, sorted(scores, reverse=True))


def test_csv_has_the_verdicts_of_json_and_no_formula(cli, model, folder):
    name = '=HYPERLINK("x"),\n1\u202fPM.png'
    Path("in/0.png").rename(name)
    rows = list(csv.DictReader(io.StringIO(cli("detect", model, name, folder, "--csv").out)))
    expected = verdicts(cli("detect", model, name, folder, "--json"))
    assert rows[0]["source"] == "'" + name.replace("\n", r"\n")
    assert [row["adversarial"] for row in rows] == ["false", "true", "false", "true", ""]
    assert [float(row["score"]) for row in rows[:-1]] == [verdict["score"] for verdict in expected[:-1]]
    assert rows[-1]["error"] == expected[-1]["error"]
    assert cli("detect", model, folder, "--csv", "--json").status == 2


def test_flagged_files_are_copied_whole_with_heat_maps(cli, model, folder):
    Path("in/3.png").rename("in/3")
    found = verdicts(cli("detect", model, folder, "in/1.png", "--copy-to", "out", "--json"))
    copies = [(verdict["source"], verdict["copy"]) for verdict in found if "copy" in verdict]
    assert [source for source, _ in copies] == ["in/1.png", "in/3", "in/1.png"]
    assert len(list(Path("out").iterdir())) == 6
    for source, copy in copies:
        assert Path(copy).read_bytes() == Path(source).read_bytes()
        red, green, _ = np.array(Image.open(f"{copy}.heat.png")).mean((0, 1))
        assert red > green + 50
    plain = verdicts(cli("detect", model, folder, "in/1.png", "--json"))
    assert [verdict["score"] for verdict in found] == [verdict["score"] for verdict in plain]


def test_images_in_archives_and_arrays_are_saved_as_judged_and_stay_in_the_folder(cli, model, folder, tmp_path):
    pixels = np.array(Image.open("in/1.png"))
    np.save("one.npy", pixels[None])
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("in/1.png", "x/../../" + "é" * 200 + ".png")
    before = set(tmp_path.rglob("*"))
    copies = [
        verdict["copy"] for verdict in verdicts(cli("detect", model, "in.zip", "one.npy", "--copy-to", "out", "--json"))
    ]
    assert [np.array_equal(Image.open(copy), pixels) for copy in copies] == [True, True]
    assert {path.parent.name for path in set(tmp_path.rglob("*")) - before if path.is_file()} == {"out"}


@pytest.mark.parametrize(
    ("target", "cause"), [("in/out", "among the images"), (".", "in use"), ("found.sipts", "in use")]
)
def test_copies_replace_nothing_and_are_never_judged(cli, model, folder, target, cause):
    ran = cli("detect", model, folder, "--copy-to", target)
    assert (ran.status, ran.out, cause in ran.err, Path("in/out").exists()) == (2, "", True, False)
