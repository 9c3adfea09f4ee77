"""Find detectors for adversarial images without touching the classifier they attack.

Names are imported on first use, so that a program pays only for the parts that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sipts.errors import SiptsError

if TYPE_CHECKING:
    from sipts.assembly.recalibrate import recalibrate
    from sipts.detector.model import Sipts, Verdict, load
    from sipts.detector.report import evaluate
    from sipts.engine.local import search
    from sipts.integrations.guard import Guard
    from sipts.settings import Settings

_HOMES = {
    "Guard": "integrations.guard",
    "Settings": "settings",
    "Sipts": "detector.model",
    "Verdict": "detector.model",
    "evaluate": "detector.report",
    "load": "detector.model",
    "recalibrate": "assembly.recalibrate",
    "search": "engine.local",
}

__all__ = ["Guard", "Settings", "Sipts", "SiptsError", "Verdict", "evaluate", "load", "recalibrate", "search"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sipts' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sipts.{_HOMES[name]}"), name)
