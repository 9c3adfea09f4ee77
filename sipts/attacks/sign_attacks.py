"""The attacks that step along the sign of a gradient, within a bound on every pixel: one loop, with variations."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sipts.attacks.classifier import Classifier, Floats, device_of
from sipts.attacks.goal import Goal
from sipts.attacks.originals import Originals
from sipts.attacks.resampling import to_prepared

JPEG_QUALITIES = None, 75, 90, 60, 75
"""What the steps of an attack through JPEG see, in turn. None is the image as it is."""


@dataclass(frozen=True)
class SignAttack:
    steps: int = 20
    random_start: bool = False
    momentum: bool = False
    diverse_inputs: bool = False
    """Show the classifier randomly shrunk and shifted copies (Xie et al., 2019)."""
    smoothed: bool = False
    """Blur the gradient, as if it were averaged over shifts (Dong et al., 2019)."""
    through_jpeg: bool = False
    """Take gradients at real JPEGs of the original, and follow only what JPEG keeps of them."""

    def __call__(
        self, classifier: Classifier, originals: Originals, goal: Goal, rng: np.random.Generator, eps: float
    ) -> list[Floats]:
        device = device_of(classifier)
        stacks = [torch.from_numpy(stack).to(device) for stack in originals.stacks()]
        views = [to_prepared(originals.pipeline, (stack.shape[2], stack.shape[3])).to(device) for stack in stacks]
        bounds = [((stack - eps).clamp_(min=0), (stack + eps).clamp_(max=1)) for stack in stacks]
        if self.random_start:
            for stack, (low, high) in zip(stacks, bounds, strict=True):
                noise = torch.from_numpy(rng.random(stack.shape, np.float32))
                stack.add_(noise.to(device).sub_(0.5), alpha=2 * eps).clamp_(low, high)
                del noise
        # Several steps are long enough to cross the whole ball, from wherever in it they start.
        stride = min(eps, 2.5 * eps / self.steps)

        # Gradients and their momentum stay at the prepared size, however large the originals are.
        velocity = torch.zeros((), device=device)
        for step in range(self.steps):
            if quality := self.through_jpeg and JPEG_QUALITIES[step % len(JPEG_QUALITIES)]:
                saved = originals.replaced_by(_images(stacks)).after_jpeg(quality)
                seen = torch.from_numpy(saved.prepared).to(device)
            else:
                seen = torch.cat([view(stack) for view, stack in zip(views, stacks, strict=True)]).clamp_(0, 1)
            gradient = self._gradient(classifier, seen, goal, rng)
            velocity = velocity + _normalised(gradient) if self.momentum else gradient
            parts = velocity.split([len(stack) for stack in stacks])
            for stack, view, part, (low, high) in zip(stacks, views, parts, bounds, strict=True):
                direction = view.transposed()(part)
                direction = _kept_by_jpeg(direction) if self.through_jpeg else direction
                stack.add_(direction.sign(), alpha=stride).clamp_(low, high)
        return _images(stacks)

    def _gradient(self, classifier: Classifier, seen: Tensor, goal: Goal, rng: np.random.Generator) -> Tensor:
        seen.requires_grad_()
        scores = classifier(_shrunk_and_shifted(seen, rng) if self.diverse_inputs else seen)
        gradient = torch.autograd.grad(goal.log_odds(scores).sum(), seen)[0].nan_to_num_()
        # The blur grows with the image. In the paper, σ is a little over 2 at 299 pixels.
        return _blurred(gradient, max(0.7, min(seen.shape[2:]) / 128)) if self.smoothed else gradient


def _images(stacks: list[Tensor]) -> list[Floats]:
    return list(chain.from_iterable(stack.cpu().numpy() for stack in stacks))


def _normalised(gradient: Tensor) -> Tensor:
    return gradient / gradient.abs().mean((1, 2, 3), keepdim=True).clamp(min=1e-30)


def _shrunk_and_shifted(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Seven times in ten, up to 15% smaller and padded back to the size that the classifier takes."""
    if rng.random() > 0.7:
        return images
    size = np.array(images.shape[2:])
    smaller = np.ceil(size * rng.uniform(0.85, 1)).astype(int)
    top, left = rng.integers(size - smaller + 1).tolist()
    bottom, right = (size - smaller - (top, left)).tolist()
    return functional.pad(functional.interpolate(images, smaller.tolist(), mode="bilinear"), (left, right, top, bottom))


def _kept_by_jpeg(gradient: Tensor) -> Tensor:
    """Roughly the part that JPEG keeps: brightness without its finest detail, and a little coarse colour."""
    brightness = gradient.mean(1, keepdim=True)
    return _blurred(gradient - brightness, 1.2).mul_(0.3).add_(_blurred(brightness, 0.6))


def _blurred(images: Tensor, sigma: float) -> Tensor:
    channels, reach = images.shape[1], round(2.5 * sigma)
    bell = (-0.5 * (torch.arange(-reach, reach + 1, device=images.device) / sigma) ** 2).softmax(0)
    for kernel in (bell[None, :], bell[:, None]):
        images = functional.conv2d(images, kernel.expand(channels, 1, -1, -1), padding="same", groups=channels)
    return images
