"""Finished batches, kept in a folder beside the output so that a killed run can go on."""

import json
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.dataset import Example, whole_file
from sipts.errors import SiptsError


@dataclass(frozen=True)
class Checkpoint:
    """A folder of `settings.json` and an `.npz` for each batch, named by the position of its first image."""

    folder: Path

    @classmethod
    def beside(cls, out: Path, settings: Mapping[str, object]) -> "Checkpoint":
        """Start the folder for `out`, or take it up if it was started with the same settings."""
        folder = out.with_name(f"{out.name}.partial")
        record = folder / "settings.json"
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
        with whole_file(self._file(position)) as file:
            np.savez(
                file,
                fates=fates,
                names=np.array([example.name for example in examples], str),
                pixels=np.array([example.pixels for example in examples], np.uint8),
                originals=np.array([example.original for example in examples], str),
            )

    def fates(self) -> NDArray[np.int64]:
        return np.concatenate([batch["fates"] for batch in self._batches()])

    def examples(self) -> Iterator[Example]:
        for batch in self._batches():
            yield from map(Example, batch["names"].tolist(), batch["pixels"], batch["originals"].tolist())

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _file(self, position: int) -> Path:
        return self.folder / f"{position:012}.npz"

    def _batches(self) -> Iterator[Mapping[str, np.ndarray]]:
        for path in sorted(self.folder.glob("*.npz")):
            with np.load(path, allow_pickle=False) as batch:
                yield batch
