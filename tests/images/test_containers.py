"""Files of many images, as attack libraries, model hubs and the original data sets write them."""

import gzip
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import save_file

from sipts.errors import SiptsError
from sipts.images import limits
from sipts.images.batch import Unreadable
from sipts.images.containers import CONTAINER_SUFFIXES
from sipts.images.dataset import make_dataset
from sipts.images.read import read


def tensor(pixels):
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255


def cells(pixels):
    return [{"bytes": cv2.imencode(".png", image[..., ::-1])[1].tobytes(), "path": "a.png"} for image in pixels]


def idx(pixels):
    return struct.pack(">4I", 2051, *pixels.shape[:3]) + pixels.tobytes()


WRITERS = {
    "npz": lambda path, named: np.savez(path, **named),
    "safetensors": lambda path, named: save_file({name: tensor(x) for name, x in named.items()}, path),
    "pt": lambda path, named: torch.save({name: tensor(x) for name, x in named.items()}, path),
    "parquet": lambda path, named: pq.write_table(pa.table({name: cells(x) for name, x in named.items()}), path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_key_chooses_among_several(photos, pixels_of, tmp_path, suffix):
    path, named = tmp_path / f"a:b.{suffix}", {"clean": photos(20), "adv:8": photos(20, seed=1)}
    WRITERS[suffix](path, named)
    for key, pixels in named.items():
        assert np.array_equal(pixels_of(f"{path}:{key}", trusted=True), pixels)
    for source, cause in (path, "several .*FILE:"), (f"{path}:pgd", "nothing called 'pgd', only .*clean"):
        with pytest.raises(SiptsError, match=cause):
            list(read(source, trusted=True))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_damaged_or_missing_file_gets_one_line(photos, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    with pytest.raises(SiptsError, match="No such file"):
        list(read(f"{path}:x", trusted=True))
    WRITERS[suffix](path, {"x": photos(3)})
    whole = path.read_bytes()
    for share in 0, 0.02, 0.5, 0.95:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(SiptsError, match=rf"a\.{suffix}: .*damaged"):
            list(read(path, trusted=True))


SAVED = {
    "a tensor": lambda x: x,
    "bfloat16": lambda x: x.bfloat16(),
    "torchattacks": lambda x: {"adv_inputs": x, "labels": torch.arange(6), "save_type": "float"},
    "AutoAttack": lambda x: {"adv_complete": x.requires_grad_()},
    "a pair": lambda x: (x, torch.arange(6)),
    "batches": lambda x: [x[:1], x[1:4], x[4:]],
    "images": list,
}


@pytest.mark.parametrize("form", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("zipped", [True, False])
def test_pytorch_files(photos, pixels_of, tmp_path, form, zipped):
    torch.save(form(tensor(photos(6))), tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    assert np.array_equal(pixels_of(tmp_path / "a.pth", trusted=True), photos(6))


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pytorch_file_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save(Touch(tmp_path / "ran"), tmp_path / "a.pt")
    with pytest.raises(SiptsError, match="more than tensors"):
        list(read(tmp_path / "a.pt", trusted=True))
    assert not (tmp_path / "ran").exists()


def test_a_pytorch_file_is_opened_only_when_a_trusted_path_names_it(photos, tmp_path, monkeypatch):
    (folder := tmp_path / "set").mkdir()
    torch.save(tensor(photos(2)), path := folder / "a.pt")
    monkeypatch.setattr(torch, "load", pytest.fail)
    for source in path, [f"{path}:x"]:
        with pytest.raises(SiptsError, match="command line or in Python"):
            make_dataset(source, {})
    for source in folder, shutil.make_archive(folder, "zip", folder), path.read_bytes():
        assert [type(item) for item in read(source, trusted=True)] == [Unreadable]


def test_without_pytorch_the_error_names_the_extra(photos, pixels_of, tmp_path, monkeypatch):
    for suffix in "pt", "safetensors":
        WRITERS[suffix](tmp_path / f"a.{suffix}", {"x": photos(2)})
    monkeypatch.setitem(sys.modules, "torch", None)
    assert np.array_equal(pixels_of(tmp_path / "a.safetensors"), photos(2))
    with pytest.raises(SiptsError, match=r"sipts\[torch\]"):
        list(read(tmp_path / "a.pt", trusted=True))


def test_safetensors_in_bfloat16(photos, pixels_of, tmp_path):
    save_file({"x": tensor(photos(2)).bfloat16(), "y": torch.arange(2)}, tmp_path / "a.safetensors")
    assert np.array_equal(pixels_of(tmp_path / "a.safetensors"), photos(2))


def test_each_row_of_a_parquet_file_has_a_result_and_no_path_is_followed(photos, tmp_path):
    [cell], path = cells(photos(1)), tmp_path / "a.parquet"
    (tmp_path / "a.png").write_bytes(cell["bytes"])
    rows = [cell, {"bytes": None, "path": str(tmp_path / "a.png")}, None, {"bytes": b"broken"}]
    pq.write_table(pa.table({"label": range(4), "image": rows}), path, row_group_size=3)
    batch, *unreadable = read(path)
    assert np.array_equal(batch.pixels, photos(1))
    assert [*batch.sources, *(item.source for item in unreadable)] == [f"{path}[{n}]" for n in range(4)]


def test_a_parquet_bomb_is_refused(tmp_path, monkeypatch):
    pq.write_table(pa.table({"image": [bytes(10_000)] * 1000}), tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 0)
    with pytest.raises(SiptsError, match="expands"):
        list(read(tmp_path / "a.parquet"))


@pytest.mark.parametrize(("name", "pack"), [("t10k-images.idx3-ubyte", bytes), ("a-idx3-ubyte.gz", gzip.compress)])
def test_idx(photos, pixels_of, tmp_path, name, pack):
    path, grey = tmp_path / name, photos(3, channels=1)
    path.write_bytes(pack(idx(grey)))
    assert np.array_equal(pixels_of(path), grey)
    for data, cause in (idx(grey)[:-1], "cut short"), (idx(grey) + b"\0", "damaged"), (b"text", "not an IDX"):
        path.write_bytes(pack(data))
        with pytest.raises(SiptsError, match=cause):
            list(read(path))


def test_every_container_in_a_folder_is_reported(tmp_path):
    for suffix in CONTAINER_SUFFIXES:
        (tmp_path / f"a{suffix}").write_bytes(b"anything")
    assert ["may hold images" in item.error for item in read(tmp_path)] == [True] * len(CONTAINER_SUFFIXES)


def test_no_heavy_library_is_imported_before_its_format_is_met():
    script = "import sys, sipts.demo, sipts.images.read as r; list(r.read(sipts.demo.sample()[0])); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "PIL" in imported and not imported & {"torch", "pyarrow", "safetensors", "pillow_heif"}
