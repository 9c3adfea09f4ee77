"""Where a new SIPTS goes: a file, the registry, both or neither."""

import os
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

    def __post_init__(self) -> None:
        if self.out:
            if self.out.is_dir():
                raise SiptsError(f"--out {self.out}: is a folder; name a file")
            if not (self.out.parent.is_dir() and os.access(self.out.parent, os.W_OK)):
                raise SiptsError(f"--out {self.out}: its folder does not exist or cannot be written")
        if self.publish is not None:
            from sipts_store.models import check_name

            check_name(self.publish)

    def __bool__(self) -> bool:
        return bool(self.out or self.publish)

    def required(self) -> "Destination":
        if not self:
            raise SiptsError("Give --out FILE or --publish NAME, or the new SIPTS would be lost.")
        return self

    def deliver(self, model: "Sipts") -> None:
        if self.out:
            model.save(self.out)
            tell(f"Saved {self.out}.")
        if self.publish:
            with connect() as store:
                tell(f"Published {store.models.publish(self.publish, model)}.")
