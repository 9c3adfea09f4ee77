"""Where a new SIPTS goes: a file, the registry, both or neither."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sipts.errors import SiptsError
from sipts_cli.options import connect
from sipts_cli.output import tell

if TYPE_CHECKING:
    from sipts.detector.model import Sipts


@dataclass(frozen=True)
class Destination:
    """It is checked when made, so that a typing error costs no search."""

    out: Path | None = None
    publish: str | None = None
    inputs: Sequence[str] = ()
    note: str | None = None

    def __post_init__(self) -> None:
        if self.out:
            if self.out.is_dir():
                raise SiptsError(f"--out {self.out}: is a folder; name a file")
            if not (self.out.parent.is_dir() and os.access(self.out.parent, os.W_OK)):
                raise SiptsError(f"--out {self.out}: its folder does not exist or cannot be written")
            if self.out.is_file():
                self._check_replaceable(self.out)
        if self.publish is not None:
            from sipts_store.models import check_name

            check_name(self.publish)
        if self.note is not None:
            from sipts.detector.records import checked_note

            checked_note(self.note)
            if not self:
                raise SiptsError("--note goes with --out or --publish; later, give it to `sipts models publish`")

    def _check_replaceable(self, out: Path) -> None:
        """A SIPTS file is text, and may be replaced. Images, archives, models and databases are not."""
        with out.open("rb") as file:
            start = file.read(4096)
        among_inputs = any(out.resolve().is_relative_to(Path(path).resolve()) for path in self.inputs)
        if b"\0" in start or (among_inputs and start and not start.startswith(b'{"format": "sipts"')):
            raise SiptsError(f"--out {out}: holds something other than a SIPTS, which would be lost; name another file")

    def __bool__(self) -> bool:
        return bool(self.out or self.publish)

    def required(self) -> "Destination":
        if not self:
            raise SiptsError("Give --out FILE or --publish NAME, or the new SIPTS would be lost.")
        return self

    def deliver(self, model: "Sipts") -> None:
        model = model if self.note is None else model.with_note(self.note)
        if self.out:
            model.save(self.out)
            tell(f"Saved {self.out}.")
        if self.publish:
            with connect() as store:
                tell(f"Published {store.models.publish(self.publish, model)}.")
