"""A SIPTS's scores as differentiable functions of the pixels. Their values are the real ones."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from sipts.detector.members import Member
from sipts.detector.model import Sipts
from sipts.differentiable import with_backward, with_gradient_of
from sipts.errors import SiptsError
from sipts.features import FEATURE_SETS, FeatureSet
from sipts.kernels import Planes, to_pixels
from sipts.redteam.filter_gradients import DifferentiableSequences, as_planes

VALUES_AT_ONCE = 100_000
"""A statement keeps dozens of planes for each image, which should stay in the cache."""


def differentiable_members(model: Sipts) -> dict[int, Member]:
    """By number, the members whose feature set and rule both have a statement. Raises SiptsError if none do."""
    found = {number: member for number, member in enumerate(model.members) if not _unstated_part(member)}
    if not found:
        parts = " or ".join(sorted({_unstated_part(member) for member in model.members}))
        raise SiptsError(f"no member of this SIPTS gives gradients, since there is no statement of {parts}")
    return found


class Surrogate:
    """Takes N×C×H×W whole grey levels that lie near `images`. A member with no statement counts with no gradient."""

    def __init__(self, model: Sipts, images: Planes) -> None:
        self._model = model
        by_features: dict[str, dict[int, Member]] = {}
        for number, member in differentiable_members(model).items():
            by_features.setdefault(member.features, {})[number] = member
        self._groups = [_MembersOfOneFeatureSet(FEATURE_SETS[name], own, images) for name, own in by_features.items()]
        drawn = np.array([[m in chosen for m in range(len(model.members))] for chosen in model.sets])
        self._voting = model.scorer.voting
        votes = torch.tensor(drawn[..., None] & self._voting.votes).float()
        self._shares = votes / votes.sum(1, keepdim=True)

    def scores(self, images: Tensor) -> Tensor:
        """By set, team and image. A set's score is its highest team's."""
        means = torch.einsum("smt,mtn->stn", self._shares, self.logits(images)[:, self._voting.attacks])
        return means + torch.tensor(self._voting.offsets)[:, None]

    def logits(self, images: Tensor) -> Tensor:
        """By member, attack and image."""
        found = {number: logits for group in self._groups for number, logits in group.logits(images).items()}
        if len(found) < len(self._model.members):
            real = self._model.scorer.member_scores(to_pixels(as_planes(images)))[0]
            found = dict(enumerate(torch.from_numpy(real))) | found
        return torch.stack([found[number] for number in sorted(found)])


class _MembersOfOneFeatureSet:
    def __init__(self, feature_set: FeatureSet, members: Mapping[int, Member], images: Planes) -> None:
        self._feature_set, self._members = feature_set, members
        wanted = [member.sequence for member in members.values()]
        self._sequences = DifferentiableSequences(wanted, feature_set.view(images))
        # A view treats each pixel alone, so primary colours reveal how it mixes channels.
        primaries = np.eye(images.shape[1], dtype=np.uint8)[..., None, None] * np.uint8(255)
        self._mix = torch.tensor(feature_set.view(primaries))[..., 0, 0] / 255

    def logits(self, images: Tensor) -> dict[int, Tensor]:
        mixed = torch.einsum("nchw,cd->ndhw", images, self._mix)
        viewed = with_gradient_of(mixed, torch.tensor(self._feature_set.view(as_planes(images))).float())
        filtered = self._sequences(viewed)
        features = self._features(viewed.expand_as(filtered).flatten(0, 1), filtered.flatten(0, 1))
        members = zip(self._members.items(), features.split(len(images)), strict=True)
        return {number: member.rule.statement(own).T for (number, member), own in members}

    def _features(self, images: Tensor, filtered: Tensor) -> Tensor:
        """The kernel's, by image and region. The statement runs only going backward, on a few images at a time."""
        rows = self._feature_set.of(as_planes(images), as_planes(filtered)).rows

        def backward(gradient: Tensor) -> tuple[Tensor, ...]:
            blocks = (whole.split(-(-VALUES_AT_ONCE // images[0].numel())) for whole in (images, filtered, gradient))
            return tuple(map(torch.cat, zip(*map(self._gradients, *blocks), strict=True)))

        return with_backward(torch.tensor(rows).float().unflatten(0, (len(images), -1)), backward, images, filtered)

    @torch.enable_grad()
    def _gradients(self, images: Tensor, filtered: Tensor, by_feature: Tensor) -> tuple[Tensor, ...]:
        assert self._feature_set.statement
        inputs = images.detach().requires_grad_(), filtered.detach().requires_grad_()
        features = self._feature_set.statement(*inputs)
        return torch.autograd.grad(features, inputs, by_feature.reshape_as(features), materialize_grads=True)


def _unstated_part(member: Member) -> str:
    if not FEATURE_SETS[member.features].statement:
        return f"the feature set {member.features}"
    return "" if member.rule.has_statement() else f"the rule {member.rule.kind}"
