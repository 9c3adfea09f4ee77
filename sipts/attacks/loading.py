"""Load the classifier that a user names: a function of theirs, a model on Hugging Face's hub, or a model file."""

import hashlib
import importlib
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from sipts.attacks.classifier import Normalise, StandardClassifier, one_line
from sipts.attacks.hub_models import load_hub_model
from sipts.attacks.install_hint import install_hint
from sipts.attacks.model_files import load_model_file
from sipts.errors import SiptsError

with install_hint():
    import torch

HUB_PREFIX = "hf:"


def load_classifier(
    spec: str, *, device: str = "cpu", mean: Sequence[float] | None = None, std: Sequence[float] | None = None
) -> StandardClassifier:
    """Load `module:function`, `path/to/file.py:function`, `hf:NAME`, or a TorchScript, `.pt2` or `.onnx` file.

    `mean` and `std` normalise the input of a model that does not do so itself.
    """
    place, normalise = _device(device), _normalisation(mean, std)
    try:
        if spec.startswith(HUB_PREFIX):
            if normalise:
                raise SiptsError(f"{spec} brings its own normalisation, so give no mean or std")
            classifier = load_hub_model(spec.removeprefix(HUB_PREFIX), place)
        elif Path(spec).is_file() and not spec.endswith(".py"):
            with Path(spec).open("rb") as file:
                file_hash = hashlib.file_digest(file, "sha256").hexdigest()
            model = load_model_file(Path(spec), place)
            classifier = StandardClassifier(model, normalise=normalise, device=place, file_hash=file_hash)
        else:
            classifier = StandardClassifier(_call(spec).to(place), normalise=normalise, device=place)
    except SiptsError:
        raise
    except Exception as error:  # The user's code, and a library that reads a damaged file, may raise anything.
        raise SiptsError(f"cannot load classifier {spec}: {one_line(error)}") from error
    return classifier.requires_grad_(False)


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        torch.zeros(1, device=name).item()
    except Exception as error:  # Each back end fails in its own way.
        raise SiptsError(f"cannot use device {name!r}; cpu and auto always work: {one_line(error)}") from error
    return torch.device(name)


def _normalisation(mean: Sequence[float] | None, std: Sequence[float] | None) -> Normalise | None:
    if mean is None and std is None:
        return None
    mean, std = (0,) if mean is None else tuple(mean), (1,) if std is None else tuple(std)
    if not ({len(mean), len(std)} <= {1, 3} and all(map(math.isfinite, (*mean, *std))) and min(std) > 0):
        raise SiptsError("mean and std should each be one number or three, and std above 0")
    return Normalise(mean, std)


def _call(spec: str) -> torch.nn.Module:
    where, _, name = spec.rpartition(":")
    if not where or not name.isidentifier():
        raise SiptsError(
            f"classifier {spec!r} should be module:function, path/to/file.py:function, hf:NAME or a model file "
            f"that exists"
        )
    model = getattr(_import(where), name)()
    if not isinstance(model, torch.nn.Module):
        raise SiptsError(f"classifier {spec} returned {type(model).__name__}, not a torch.nn.Module")
    return model


def _import(where: str) -> ModuleType:
    # The folder stays on the path, because the function may import its neighbours when it is called.
    if not where.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return importlib.import_module(where)
    file = Path(where).resolve(strict=True)
    sys.path.insert(0, str(file.parent))
    module = importlib.import_module(file.stem)
    if module.__file__ is None or not file.samefile(module.__file__):
        raise ImportError(f"another module is already called {file.stem}; rename {file.name}")
    return module
