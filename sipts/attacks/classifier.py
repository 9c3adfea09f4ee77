"""Give every kind of classifier one form, and ask it about images.

That form is a `torch.nn.Module` that maps N×C×H×W floats in [0, 1], RGB or grey, to N×classes logits.
"""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sipts.attacks.install_hint import install_hint
from sipts.attacks.to_logits import as_logits
from sipts.errors import SiptsError
from sipts.images.batch import Pixels
from sipts.pipeline import Pipeline

with install_hint():
    import torch

Classifier = torch.nn.Module
Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]


class StandardClassifier(torch.nn.Module):
    """A model of any precision, device and form of answer. It takes and returns float32 on the caller's device."""

    def __init__(
        self,
        model: torch.nn.Module,
        *,
        normalise: torch.nn.Module | None = None,
        device: torch.device | None = None,
        pipeline: Pipeline | None = None,
        file_hash: str = "",
    ) -> None:
        """`pipeline` is the one that the model came with. `file_hash` stands for weights that PyTorch cannot list."""
        super().__init__()
        self.model, self.normalise = model, normalise or torch.nn.Identity()
        self.device, self.pipeline, self.file_hash = device or device_of(model), pipeline, file_hash
        self._input_type = torch.float32
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, whatever a library asks."""
        self.training = False
        with suppress(NotImplementedError):  # An exported program keeps the mode that it was exported in.
            self.model.eval()
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        inputs = self.normalise(images.float()).to(self.device)
        return as_logits(lambda: scores_in(self._answer(inputs), len(inputs))).to(images.device)

    def _answer(self, inputs: torch.Tensor) -> Any:
        # A model with bfloat16 weights may normalise in float32 and cast for itself, so float32 is offered first.
        try:
            return self.model(inputs.to(self._input_type))
        except RuntimeError:
            types = (weights.dtype for weights in _weights(self.model) if weights.is_floating_point())
            other = next((kind for kind in types if kind != torch.float32), self._input_type)
            if other == self._input_type:
                raise
        answer = self.model(inputs.to(other))
        self._input_type = other
        return answer

    def extra_repr(self) -> str:
        return self.file_hash


class Normalise(torch.nn.Module):
    """Subtracts a mean and divides by a standard deviation. With three of each, grey images come out as RGB."""

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        mean, std = (images.new_tensor(values).view(-1, 1, 1) for values in (self.mean, self.std))
        return (images - mean) / std

    def extra_repr(self) -> str:
        return f"{self.mean}, {self.std}"


def standardise(model: torch.nn.Module) -> StandardClassifier:
    return model if isinstance(model, StandardClassifier) else StandardClassifier(model)


def device_of(classifier: Classifier) -> torch.device:
    if isinstance(classifier, StandardClassifier):
        return classifier.device
    return next((weights.device for weights in _weights(classifier)), torch.device("cpu"))


def to_floats(pixels: Pixels) -> Floats:
    """H×W×C bytes, or a batch of them, as the classifier takes them."""
    floats = np.ascontiguousarray(pixels.swapaxes(-1, -2).swapaxes(-2, -3), dtype=np.float32)
    floats /= 255
    return floats


def to_pixels(images: Floats) -> Pixels:
    """The classifier's floats as an image file would hold them."""
    levels = images.clip(0, 1)
    levels *= 255
    return np.ascontiguousarray(np.rint(levels, out=levels).swapaxes(-3, -2).swapaxes(-2, -1), dtype=np.uint8)


def within_range(images: torch.Tensor) -> torch.Tensor:
    """Clipped to [0, 1]. Unlike `clamp`, it leaves pure black and white their gradient, so they can be attacked."""
    clipped = images.detach().clamp(0, 1)
    return images.where(images == clipped, clipped)


def logits(classifier: Classifier, images: Floats) -> Floats:
    """The classifier's N×classes answer, or an error that says why there is none."""
    try:
        with torch.no_grad():
            return classifier(torch.tensor(images)).numpy()
    except SiptsError:
        raise
    except Exception as error:  # The user's code may raise anything.
        shape = "×".join(map(str, images.shape[1:]))
        raise SiptsError(f"the classifier rejects images of {shape} (C×H×W): {one_line(error)}") from error


def gradient_error(classifier: Classifier, images: Floats) -> Exception | None:
    """What goes wrong when the classifier's logits are differentiated by its input, if anything."""
    inputs = torch.tensor(images, requires_grad=True)
    try:
        torch.autograd.grad(classifier(inputs).sum(), inputs)
    except Exception as error:
        return error
    return None


def require_gradients(classifier: Classifier, images: Floats) -> None:
    if error := gradient_error(classifier, images):
        raise SiptsError(
            f"the classifier gives no gradients ({one_line(error)}); "
            f"only the attacks square, hopskipjump and localsearch need none"
        ) from error


def fingerprint(classifier: Classifier) -> str:
    """A hash of the layers and weights, to tell whether two runs attack the same classifier."""
    hasher = hashlib.sha256(repr(classifier).encode())
    for weights in _weights(classifier):
        hasher.update(weights.detach().cpu().double().numpy().tobytes())
    return hasher.hexdigest()


def one_line(error: Exception) -> str:
    """The error's kind and first line. TorchScript puts a traceback first, and the cause last."""
    lines = str(error).strip().splitlines() or [""]
    return lines[-1] if "TorchScript interpreter" in lines[0] else f"{type(error).__name__}: {lines[0]}"


def _weights(model: torch.nn.Module) -> "chain[torch.Tensor]":
    return chain(model.parameters(), model.buffers())


def scores_in(answer: Any, count: int) -> torch.Tensor:
    """The tensor of scores: the answer itself, its `logits`, or the first of several."""
    if isinstance(answer, Mapping):
        answer = answer.get("logits", answer)
    answer = getattr(answer, "logits", answer)
    if isinstance(answer, tuple | list) and answer:
        answer = answer[0]
    if not isinstance(answer, torch.Tensor):
        raise SiptsError(f"the classifier should return a tensor of logits, not {type(answer).__name__}")
    if answer.ndim < 2 or len(answer) != count or answer.shape[1] < 2 or answer.shape[2:].numel() != 1:
        raise SiptsError(
            f"the classifier should return a row of two or more logits for each image, "
            f"but gave shape {tuple(answer.shape)} for a batch of {count}"
        )
    return answer.flatten(1)
