"""A SIPTS's scores as differentiable functions of the pixels. Their values are the real ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sipts import sequences
from sipts.detector.model import Sipts
from sipts.features import FEATURE_SETS
from sipts.kernels import Planes
from sipts.methods import MethodName
from sipts.redteam import soft_histograms, soft_texture
from sipts.redteam.bpda import as_planes, convolve, fit_kernels, with_gradient_of

SOFT_RULES: dict[MethodName, Callable[[Any, Tensor, Tensor], Tensor]] = {
    "residual": soft_texture.score,
    "paper": soft_histograms.score,
}


class Surrogate:
    """Takes N×C×H×W whole grey levels that lie near `images`."""

    def __init__(self, model: Sipts, images: Planes) -> None:
        self._model, self._method = model, FEATURE_SETS[model.members[0].features]
        self._kernels = fit_kernels([member.sequence for member in model.members], self._method.view(images))
        # The method's first step treats each pixel alone, so primary colours reveal how it mixes channels.
        primaries = np.eye(model.channels, dtype=np.uint8)[..., None, None] * np.uint8(255)
        self._mix = torch.tensor(self._method.view(primaries))[..., 0, 0] / 255
        drawn = np.array([[m in chosen for m in range(len(model.members))] for chosen in model.sets])
        voting = torch.tensor(drawn[..., None] & model.scorer.votes).float()
        self._shares = voting / voting.sum(1, keepdim=True)

    def scores(self, images: Tensor) -> Tensor:
        """By set, attack and image: the voting members' mean log odds. A set's score is the highest over attacks."""
        return torch.einsum("sma,man->san", self._shares, self.logits(images))

    def logits(self, images: Tensor) -> Tensor:
        """By member, attack and image."""
        planes = self._method.view(as_planes(images))
        original = torch.einsum("nchw,cd->ndhw", images, self._mix)
        logits = []
        for member, linear in zip(self._model.members, convolve(original, self._kernels).unbind(1), strict=True):
            filtered = sequences.apply(sequences.parse(member.sequence), planes)
            features = self._method.of(planes, filtered)
            residual = with_gradient_of(original - linear, torch.from_numpy(planes.astype(np.float32) - filtered))
            soft = SOFT_RULES[self._model.method](member.rule, residual, torch.from_numpy(features.rows).float())
            logits.append(with_gradient_of(soft.T, torch.from_numpy(member.logits(features))))
        return torch.stack(logits)
