"""Load the user's classifier and ask it about images.

A classifier is a `torch.nn.Module` that maps N×C×H×W floats in [0, 1], RGB or grey, to N×classes logits.
"""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.extra import needs_extra
from sipts.attacks.probabilities import as_logits
from sipts.errors import SiptsError
from sipts.images.batch import Pixels

with needs_extra():
    import torch

Classifier = torch.nn.Module
Floats = NDArray[np.float32]


class StandardClassifier(torch.nn.Module):
    """The user's model, made to answer in logits."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return as_logits(lambda: _checked(self.model(images), len(images)))


def standardise(model: torch.nn.Module) -> StandardClassifier:
    return model if isinstance(model, StandardClassifier) else StandardClassifier(model)


def load_classifier(spec: str) -> Classifier:
    """Call the function that `module:function` or `path/to/file.py:function` names, and freeze what it returns."""
    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise SiptsError(f"classifier {spec!r} should be module:function or path/to/file.py:function")
    try:
        classifier = getattr(_import(where), name)()
    except Exception as error:  # The user's code may raise anything.
        raise SiptsError(f"cannot load classifier {spec}: {_one_line(error)}") from error
    if not isinstance(classifier, torch.nn.Module):
        raise SiptsError(f"classifier {spec} returned {type(classifier).__name__}, not a torch.nn.Module")
    return classifier.cpu().eval().requires_grad_(False)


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


def to_floats(pixels: Pixels) -> Floats:
    """N×H×W×C bytes as the classifier takes them."""
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32) / np.float32(255)


def to_pixels(images: Floats) -> Pixels:
    """The classifier's floats as an image file would hold them."""
    return np.ascontiguousarray(np.rint(images.clip(0, 1) * 255).transpose(0, 2, 3, 1), dtype=np.uint8)


def logits(classifier: Classifier, images: Floats) -> Floats:
    """The classifier's N×classes answer, or an error that says why there is none."""
    try:
        with torch.no_grad():
            answer = classifier(torch.tensor(images))
    except SiptsError:
        raise
    except Exception as error:
        shape = "×".join(map(str, images.shape[1:]))
        raise SiptsError(f"the classifier rejects images of {shape} (C×H×W): {_one_line(error)}") from error
    return answer.numpy()


def _checked(answer: object, count: int) -> torch.Tensor:
    if not isinstance(answer, torch.Tensor):
        raise SiptsError(f"the classifier should return a tensor of logits, not {type(answer).__name__}")
    if answer.ndim != 2 or len(answer) != count or answer.shape[1] < 2:
        raise SiptsError(
            f"the classifier should return a row of two or more logits for each image, "
            f"but gave shape {tuple(answer.shape)} for a batch of {count}"
        )
    return answer


def require_gradients(classifier: Classifier, images: Floats) -> None:
    """Refuse a classifier whose logits cannot be differentiated by its input."""
    inputs = torch.tensor(images, requires_grad=True)
    try:
        torch.autograd.grad(classifier(inputs).sum(), inputs)
    except RuntimeError as error:
        raise SiptsError(
            f"the classifier gives no gradients, which every attack but localsearch needs: {_one_line(error)}"
        ) from error


def fingerprint(classifier: Classifier) -> str:
    """A hash of the layers and weights, to tell whether two runs attack the same classifier."""
    hasher = hashlib.sha256(repr(classifier).encode())
    for weights in (*classifier.parameters(), *classifier.buffers()):
        hasher.update(weights.detach().double().numpy().tobytes())
    return hasher.hexdigest()


def _one_line(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
