"""Adapters from our classifier and goal to what ART and Foolbox expect."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sipts.attacks.classifier import Classifier, Floats, logits
from sipts.attacks.extra import needs_extra
from sipts.attacks.goal import Goal

with needs_extra():
    import foolbox
    import torch
    from art.estimators.classification import PyTorchClassifier


class _Opaque(torch.nn.Module):
    """Shields a classifier from ART, which sends doubles in HopSkipJump and bypasses a Sequential's own `forward`."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(images.float())


def _log_odds_against(scores: torch.Tensor, one_hot: torch.Tensor) -> torch.Tensor:
    """Its gradient points where cross-entropy's does, but does not vanish when the classifier is certain."""
    return (scores.masked_fill(one_hot > 0, -torch.inf).logsumexp(1) - scores[one_hot > 0]).sum()


def run_art(
    attack: Callable[..., Any], classifier: Classifier, images: Floats, goal: Goal, starts: Floats | None = None
) -> Floats:
    """Run the ART attack that `attack(estimator)` makes."""
    class_count = logits(classifier, images[:1]).shape[1]
    estimator = PyTorchClassifier(
        _Opaque(classifier),
        loss=_log_odds_against,
        input_shape=images.shape[1:],
        nb_classes=class_count,
        clip_values=(0, 1),
        device_type="cpu",
    )
    # Given bare class numbers, ART reads a two-class problem as having a single output.
    one_hot = np.equal.outer(goal.classes, np.arange(class_count)).astype(np.float32)
    return attack(estimator).generate(images, one_hot, x_adv_init=starts)


def run_foolbox(attack: foolbox.Attack, classifier: Classifier, images: Floats, goal: Goal) -> Floats:
    """Run a Foolbox attack that minimises its change."""
    model = foolbox.PyTorchModel(classifier, bounds=(0, 1), device="cpu")
    criterion = foolbox.TargetedMisclassification if goal.targeted else foolbox.Misclassification
    attacked, _, _ = attack(model, torch.tensor(images), criterion(torch.tensor(goal.classes)), epsilons=None)
    return attacked.numpy()
