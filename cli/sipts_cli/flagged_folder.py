"""The folder that `detect --copy-to` fills: each flagged image, and its heat map beside it."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sipts.errors import SiptsError

if TYPE_CHECKING:
    from sipts.detector.model import Sipts
    from sipts.images.batch import Pixels

LONGEST_NAME = 50
"""In characters, which may take four bytes each."""


class FlaggedFolder:
    """Names start with a running number, so that none collides and none leads outside the folder."""

    def __init__(self, folder: Path, inputs: Sequence[str]) -> None:
        if any(folder.resolve().is_relative_to(Path(path).resolve()) for path in inputs):
            raise SiptsError(f"--copy-to {folder}: lies among the images to be judged; name a folder elsewhere")
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise SiptsError(f"--copy-to {folder}: is in use; name a new or an empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._count = folder, 0

    def add(self, model: "Sipts", source: str, judged: "Pixels") -> str:
        """Copy the file, or save the judged pixels of an image that is no file of its own. Gives the copy's path."""
        from sipts.detector.heat_map import tinted
        from sipts.images.batch import Batch

        self._count += 1
        name = re.sub(r"[^\w.-]+", "_", Path(source).name)[-LONGEST_NAME:]
        copy = self._folder / f"{self._count:06}-{name}"
        if os.path.isfile(source):  # noqa: PTH113  # Path's own test raises for a name that is too long.
            shutil.copyfile(source, copy)
        else:
            _save(judged, copy := copy.with_name(f"{copy.name.removesuffix('.png')}.png"))
        heat = model.heat_map(Batch(judged[None], [source]), prepared=True) - model.threshold
        _save(tinted(judged, heat), copy.with_name(f"{copy.name}.heat.png"))
        return str(copy)


def _save(pixels: "Pixels", path: Path) -> None:
    from PIL import Image

    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(path)
