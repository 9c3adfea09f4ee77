import os
import runpy
import subprocess
import sys

import pytest

PROGRAM = """
from sipts.kernels import kernel
from sipts_cli.progress import announce_compiling

announce_compiling()
print(kernel(lambda x: x + 1)(1))
"""


@pytest.mark.parametrize(("home_is_writable", "announced"), [(True, [True, False]), (False, [True, True])])
def test_a_read_only_installation_caches_in_the_home_or_else_still_runs(tmp_path, home_is_writable, announced):
    (tmp_path / "program.py").write_text(PROGRAM)
    (blocked := tmp_path / "__pycache__").touch()  # Unlike permissions, a file in the way stops root too.
    home = str(tmp_path if home_is_writable else blocked)
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, tmp_path / "program.py"]
    runs = [subprocess.run(command, env=environment, capture_output=True, text=True) for _ in announced]
    assert [run.stdout for run in runs] == ["2\n", "2\n"]
    assert ["Compiling" in run.stderr for run in runs] == announced


def test_a_kernel_is_compiled_anew_when_one_that_it_imports_changes(tmp_path):
    (tmp_path / "program.py").write_text(
        "from callee import step\nfrom sipts.kernels import kernel\nprint(kernel(lambda x: step(x))(1))"
    )
    for size in (1, 20):
        (tmp_path / "callee.py").write_text(f"from sipts.kernels import kernel\nstep = kernel(lambda x: x + {size})")
        assert int(subprocess.check_output([sys.executable, tmp_path / "program.py"])) == 1 + size


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Gives a kernel as a new process would have it, with its cache under `tmp_path`."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (tmp_path / "program.py").write_text("from sipts.kernels import kernel\ndouble = kernel(lambda x: x + x)")
    return lambda: runpy.run_path(str(tmp_path / "program.py"), run_name=__name__)["double"]


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "another's": lambda data: b"some other file",
}


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_mended(new_kernel, tmp_path, files, damage):
    new_kernel()(1)
    [file] = tmp_path.rglob(files)
    file.write_bytes(damage(file.read_bytes()))
    mending, later = new_kernel(), new_kernel()
    assert (mending(2), later(3)) == (4, 6)
    assert (len(mending.stats.cache_hits), len(later.stats.cache_hits)) == (0, 1)


def test_damaged_machine_code_is_never_run(new_kernel, tmp_path):
    new_kernel()(1)
    [file] = tmp_path.rglob("*.nbc")
    data = file.read_bytes()
    code = data.index(b"\x7fELF" if sys.platform == "linux" else b"\xcf\xfa\xed\xfe") + 64
    file.write_bytes(data[:code] + bytes(256) + data[code + 256 :])
    assert new_kernel()(2) == 4


def test_an_entry_in_anothers_place_is_not_used(new_kernel, tmp_path):
    double = new_kernel()
    assert (double(1), double(0.25)) == (2, 0.5)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert new_kernel()(0.25) == 0.5


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_a_cache_file_that_can_be_neither_read_nor_replaced_stops_nothing(new_kernel, tmp_path, files):
    new_kernel()(1)
    [file] = tmp_path.rglob(files)
    file.unlink()
    file.mkdir()
    assert new_kernel()(2) == 4
