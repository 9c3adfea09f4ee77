"""Adapters from our classifier and goal to what ART and Foolbox expect. Each is imported only when it is used."""

from typing import Any

import numpy as np
import torch

from sipts.attacks.classifier import Classifier, Floats, logits
from sipts.attacks.goal import Goal
from sipts.attacks.install_hint import install_hint


class _Opaque(torch.nn.Module):
    """Shields a classifier from ART, which sends doubles, bypasses a Sequential's `forward` and moves weights."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.ask = classifier.__call__  # Not a submodule, so it stays on its device.

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.ask(images.float())


def run_art(
    name: str, classifier: Classifier, images: Floats, goal: Goal, starts: Floats | None = None, **settings: Any
) -> Floats:
    """Run the attack of this name in `art.attacks.evasion`."""
    with install_hint():
        from art.attacks import evasion
        from art.estimators.classification import PyTorchClassifier

    class_count = logits(classifier, images[:1]).shape[1]
    estimator = PyTorchClassifier(
        _Opaque(classifier),
        loss=torch.nn.CrossEntropyLoss(),
        input_shape=images.shape[1:],
        nb_classes=class_count,
        clip_values=(0, 1),
        device_type="cpu",
    )
    # Given bare class numbers, ART reads a two-class problem as having a single output.
    one_hot = np.equal.outer(goal.classes, np.arange(class_count)).astype(np.float32)
    return getattr(evasion, name)(estimator, verbose=False, **settings).generate(images, one_hot, x_adv_init=starts)


def run_foolbox(name: str, classifier: Classifier, images: Floats, goal: Goal, **settings: Any) -> Floats:
    """Run the attack of this name in `foolbox.attacks`, which must be one that minimises its change."""
    with install_hint():
        import foolbox

    model = foolbox.PyTorchModel(_Opaque(classifier).eval(), bounds=(0, 1), device="cpu")
    criterion = foolbox.TargetedMisclassification if goal.targeted else foolbox.Misclassification
    attack = getattr(foolbox.attacks, name)(**settings)
    attacked, _, _ = attack(model, torch.tensor(images), criterion(torch.tensor(goal.classes)), epsilons=None)
    return attacked.numpy()
