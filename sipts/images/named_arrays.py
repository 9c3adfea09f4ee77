"""Choosing the images among the named arrays of a file or a dict."""

from collections.abc import Mapping, Sequence

from sipts.errors import SiptsError
from sipts.images.arrays import flat_image

MOST_NAMED = 12


def image_arrays(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    """The names of those that could be images."""
    # A plain matrix may be one grey image, but beside a stack of images it is labels or logits.
    stacks = [name for name, shape in shapes.items() if len(shape) > 2 or (len(shape) == 2 and flat_image(shape[1]))]
    return stacks or [name for name, shape in shapes.items() if len(shape) == 2]


def choose(names: Sequence[str], candidates: Sequence[str], key: str | None) -> str:
    """The name that the user gave as FILE:KEY, or else the only candidate."""
    if key is not None:
        if key not in names:
            raise SiptsError(f"holds nothing called {key!r:.100}, only {listed(names) or 'other data'}")
        return key
    if len(candidates) > 1:
        raise SiptsError(
            f"several of its entries could be the images ({listed(candidates)}); "
            f"choose one by adding its name to the path, as in FILE:{candidates[0]:.100}"
        )
    if not candidates:
        raise SiptsError("holds no images")
    return candidates[0]


def listed(names: Sequence[str]) -> str:
    return ", ".join([*(f"{name:.100}" for name in names[:MOST_NAMED]), *["…"] * (len(names) > MOST_NAMED)])
