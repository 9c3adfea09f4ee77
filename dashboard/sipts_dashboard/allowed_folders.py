"""Which of the server's files a user of the dashboard may read."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from sipts.errors import SiptsError
from sipts.images.containers import split_key

SETTING = "SIPTS_DATA_ROOTS"
MOST_SUGGESTIONS = 500


@dataclass(frozen=True)
class Folders:
    roots: tuple[Path, ...] | None
    """None allows any path, as the user is then at this machine."""

    @classmethod
    def configured(cls, local: bool) -> Self:
        roots = tuple(_real(Path(root).expanduser()) for root in os.environ.get(SETTING, "").split(os.pathsep) if root)
        return cls(None if local and not roots else roots)

    def suggestions(self) -> list[str]:
        """What lies in the roots, two levels deep."""
        found = (
            path for root in self.roots or () for pattern in ("[!.]*", "[!.]*/[!.]*/") for path in root.glob(pattern)
        )
        return sorted(str(path) for path in islice(found, MOST_SUGGESTIONS))

    def checked(self, text: str) -> Path:
        """The path that the user typed, if all that reading it would reach is allowed."""
        if not (text.strip() and text.isprintable()):
            raise SiptsError("Give the path of a folder or a file on the server.")
        path = _real(os.path.expanduser(text.strip()))  # noqa: PTH111  # Path's own raises for an unknown user.
        if not self._allows(_real(split_key(path)[0])):
            raise SiptsError(f"{text} is not under a folder that {SETTING} lists.")
        if self.roots is not None:
            self._check_links(path)
        return path

    def _check_links(self, top: Path) -> None:
        """Reading a folder follows its links."""
        seen = set()
        for folder, folders, files in os.walk(top, followlinks=True):
            if _real(folder) in seen:
                folders.clear()
                continue
            seen.add(_real(folder))
            for entry in (Path(folder, name) for name in (*folders, *files)):
                if entry.is_symlink() and not self._allows(_real(entry)):
                    raise SiptsError(f"{entry} is a link that leads out of the folders that {SETTING} lists.")

    def _allows(self, path: Path) -> bool:
        return self.roots is None or any(path.is_relative_to(root) for root in self.roots)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
