"""What to tell a user who has not installed the optional libraries."""

from collections.abc import Iterator
from contextlib import contextmanager

from sipts.errors import SiptsError


@contextmanager
def needs_extra() -> Iterator[None]:
    """Wrap imports of torch, ART and Foolbox, so that a missing one names the cure."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SiptsError(f'attacks need the module {error.name}: run pip install ".[attacks]"') from error
