import json
import stat

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sipts
from sipts.detector import file
from tests.pictures import example, photos


@pytest.fixture
def saved(tmp_path):
    example()[2].model.save(tmp_path / "a.sipts")
    return tmp_path / "a.sipts"


def test_round_trip_is_exact_and_private(saved):
    assert np.array_equal(sipts.load(saved).score(photos(30)), example()[2].model.score(photos(30)))
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert [path.name for path in saved.parent.iterdir()] == ["a.sipts"]


def test_an_editors_layout_and_encoding_are_no_edit(saved):
    original = saved.read_bytes()
    saved.write_text(json.dumps(json.loads(original), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert sipts.load(saved).to_bytes() == original


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-200], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: b"[" * 100_000, "not a SIPTS file"),
        (lambda data: b"{}", "not a SIPTS file"),
        (lambda data: data.replace(b'"channels": 3', b'"channels": 1'), "edited or damaged"),
        (lambda data: data.replace(b'"version": 2', b'"version": 3', 1), "upgrade sipts"),
    ],
)
def test_a_damaged_file_is_refused_by_name(saved, damage, cause):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(sipts.SiptsError, match=f"a.sipts: .*{cause}"):
        sipts.load(saved)


def test_a_failed_write_keeps_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(file.os, "fsync", full)
    with pytest.raises(sipts.SiptsError, match="No space left"):
        example()[2].model.changed(threshold=0.0).save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


JUNK = st.sampled_from([None, True, -1, 0, 2, 10**30, 1e308, float("nan"), "", "blur", "x", [], [[]], [0], {}])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_any_change_with_a_matching_checksum_is_refused_or_still_judges(data):
    document = json.loads(example()[2].model.to_bytes())
    parent, key = document, "sipts"
    while parent[key] and isinstance(parent[key], dict | list) and (key == "sipts" or data.draw(st.integers(0, 4))):
        parent = parent[key]
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
    parent[key] = data.draw(JUNK)
    document["checksum"] = file._checksum(document["sipts"])
    try:
        model = sipts.Sipts.from_bytes(json.dumps(document).encode())
    except sipts.SiptsError as error:
        assert "\n" not in str(error)
    else:
        assert all(verdict.error or np.isfinite(verdict.score) for verdict in model.detect(photos(20)))
