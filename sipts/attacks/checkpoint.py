"""Finished batches, kept in a folder beside the output so that a killed run can go on."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.dataset import Example, whole_file
from sipts.errors import SiptsError

LAYOUT = 3
"""A folder that was started with another cannot be resumed."""


@dataclass(frozen=True)
class Checkpoint:
    """A folder of `settings.json` and an `.npz` for each batch, named by the position of its first image."""

    folder: Path

    @classmethod
    def beside(cls, out: Path, settings: Mapping[str, object]) -> "Checkpoint":
        """Start the folder for `out`, or take it up if it was started with the same settings."""
        folder = out.with_name(f"{out.name}.partial")
        record, settings = folder / "settings.json", {**settings, "the version of sipts": LAYOUT}
        if record.exists():
            earlier = json.loads(record.read_bytes())
            if changed := [name for name, value in settings.items() if earlier.get(name) != value]:
                raise SiptsError(
                    f"{folder} holds an unfinished run that differs in {', '.join(changed)}: "
                    f"repeat that run's command, or delete the folder"
                )
        elif any(folder.glob("[!.]*")):
            raise SiptsError(f"{folder} is in the way: move it, or choose another output")
        else:
            folder.mkdir(parents=True, exist_ok=True)
            with whole_file(record) as file:
                file.write(json.dumps(settings).encode())
        return cls(folder)

    def has(self, position: int) -> bool:
        return self._file(position).exists()

    def save(self, position: int, fates: NDArray[np.int64], examples: list[Example]) -> None:
        pngs = [example.png for example in examples]
        with whole_file(self._file(position)) as file:
            np.savez(
                file,
                fates=fates,
                names=np.array([example.name for example in examples], str),
                originals=np.array([example.original or "" for example in examples], str),
                patterns=np.array([example.pattern or "" for example in examples], str),
                pngs=np.frombuffer(b"".join(pngs), np.uint8),
                ends=np.cumsum([len(png) for png in pngs], dtype=np.int64),
            )

    def fates(self) -> NDArray[np.int64]:
        return np.concatenate([batch["fates"] for batch in self._batches()])

    def examples(self) -> Iterator[Example]:
        for batch in self._batches():
            names, originals, patterns = (batch[key].tolist() for key in ("names", "originals", "patterns"))
            pngs = (png.tobytes() for png in np.split(batch["pngs"], batch["ends"]))
            yield from map(Example, names, pngs, originals, patterns)

    def remember(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """The array that `make` gives, unless an earlier run has left it."""
        path = self.folder / f"{name}.npy"
        if not path.exists():
            array = make()
            with whole_file(path) as file:
                np.save(file, array)
        return np.load(path)

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _file(self, position: int) -> Path:
        return self.folder / f"{position:012}.npz"

    def _batches(self) -> Iterator[Mapping[str, np.ndarray]]:
        for path in sorted(self.folder.glob("*.npz")):
            with np.load(path, allow_pickle=False) as batch:
                yield batch
