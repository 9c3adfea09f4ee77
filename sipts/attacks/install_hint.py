"""What to tell a user who has not installed the optional libraries."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sipts.errors import SiptsError


@contextmanager
def install_hint() -> Iterator[None]:
    """Wrap imports of the optional libraries, so that a missing one names the cure."""
    # Foolbox imports GitPython for its model zoo, and that refuses to load on a machine without git.
    os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")
    warnings.filterwarnings("ignore", ".*scipy.ndimage.filters", DeprecationWarning, r"foolbox\.")
    try:
        yield
    except ModuleNotFoundError as error:
        # This interpreter's pip sees that sipts is installed, from wherever it came, and adds only the extra.
        cure = f'{sys.executable} -m pip install "sipts[attacks]"'
        raise SiptsError(f"attacks need the module {error.name}: run {cure}") from error
