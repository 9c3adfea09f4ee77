"""Turn a classifier's probabilities back into logits.

Attacks measure their progress in logits. Probabilities barely move until the decision is about to change, and one
can never lead another by more than 1.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sipts.attacks.install_hint import install_hint

with install_hint():
    import torch
    from torch import Tensor
    from torch.overrides import TorchFunctionMode

SMALLEST = 1e-30
"""Below this, the gradient of a logarithm may overflow."""

SUM_TOLERANCE = 0.01
"""Enough for probabilities that were rounded to bfloat16."""


def as_logits(ask: Callable[[], Tensor]) -> Tensor:
    """The N×classes answer of `ask`, as float32 logits. Log-probabilities already serve as logits."""
    answer = ask()
    scores = answer.float()
    if (scores < 0).any() or ((scores.sum(1) - 1).abs() > SUM_TOLERANCE).any():
        return scores
    if answer.is_floating_point() and scores.min() < max(SMALLEST, torch.finfo(answer.dtype).tiny):
        # The softmax has rounded some classes away, and their gradients with them.
        with _LastSoftmax() as softmax:
            if ask() is softmax.output:
                return softmax.input.float().log_softmax(1)
    return scores.clamp(min=SMALLEST).log()


class _LastSoftmax(TorchFunctionMode):
    """Records what goes into and comes out of the last softmax that Python calls."""

    input: Tensor
    output: Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if args and func.__name__.partition(".")[0] == "softmax":
            self.input, self.output = args[0], result
        return result
