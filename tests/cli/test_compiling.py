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
