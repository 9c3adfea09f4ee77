import os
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
