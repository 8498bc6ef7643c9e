from collections.abc import Set
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional

from bench.api import DefenseContext, Settings, State
from bench.plugins.defenses.undefended import SingleNetwork
from bench.training import Objective, Training

_ROWS_FOR_GAP = 1024


class _Parameters(Settings):
    alpha: NonNegativeFloat = 1
    """Mixup draws its blend from Beta(alpha, alpha); 0 turns it off."""
    weight: NonNegativeFloat = 3
    """The weight of MMD²; 0 turns it off."""
    gap: float = Field(default=0.03, ge=0, le=1)
    """The MMD pass runs after epochs that leave at least this gap in accuracy."""


class MmdMixup(_Parameters, SingleNetwork):
    """MMD+Mixup: train on blended rows, and pull members' outputs towards those of spare non-members."""

    paper = "Li, Li and Ribeiro, Membership Inference Attacks and Defenses in Classification Models, 2021"

    def required(self) -> Set[str]:
        return {"gradients", "spare"} if self.weight else {"gradients"}

    def fit(self, ctx: DefenseContext) -> State:
        objective = MixupThenMmd(alpha=self.alpha, weight=self.weight, gap=self.gap)
        network = ctx.train(ctx.rows, objective=objective)
        ctx.report(**network.facts)
        return {"network": network}


class MixupThenMmd(_Parameters, Objective):
    """Mixup in each step, and after each epoch but the last a pass that lowers the MMD."""

    uses_spare = True

    def start(self, run: Training) -> None:
        run.facts["mmd_passes"] = 0

    def resumable_state(self, run: Training) -> list[Any]:
        return []

    def loss(self, run: Training, inputs: Tensor, y: Tensor) -> Tensor:
        if not self.alpha:
            return super().loss(run, inputs, y)
        share = float(torch.distributions.Beta(self.alpha, self.alpha).sample())
        partner = torch.randperm(len(y), device=y.device)
        logits = run.logits(torch.lerp(inputs[partner], inputs, share))
        own_loss = share * functional.cross_entropy(logits, y)
        partner_loss = (1 - share) * functional.cross_entropy(logits, y[partner])
        return own_loss + partner_loss

    def end_epoch(self, run: Training) -> None:
        if not self.weight or run.epoch == run.epochs - 1:
            return
        if abs(_accuracy(run, run.x, run.y) - _accuracy(run, run.spare_x, run.spare_y)) < self.gap:
            return
        run.facts["mmd_passes"] = int(run.facts["mmd_passes"]) + 1
        run.module.train()
        has_spare = torch.isin(run.y, run.spare_y).nonzero()[:, 0]
        partners = same_class_draws(run.y[has_spare], run.spare_y)
        batches = has_spare.tensor_split(run.steps_per_epoch)
        partner_batches = partners.tensor_split(run.steps_per_epoch)
        for batch, same_classes in zip(batches, partner_batches, strict=True):
            if len(batch) < 2:
                continue
            with torch.no_grad():
                others = run.logits(run.inputs(run.spare_x[same_classes], augmented=False)).softmax(dim=1)
            members = run.logits(run.inputs(run.x[batch], augmented=False)).softmax(dim=1)
            run.descend(self.weight * squared_mmd(members, others))


def same_class_draws(y: Tensor, pool: Tensor) -> Tensor:
    """For each label, a random position in the pool that has it."""
    classes, positions = pool.sort(stable=True)
    first = torch.searchsorted(classes, y)
    end = torch.searchsorted(classes, y, right=True)
    return positions[first + torch.randint_like(first, 2**31) % (end - first)]


def squared_mmd(members: Tensor, others: Tensor) -> Tensor:
    """The squared maximum mean discrepancy of two [rows, classes] samples, with a Gaussian kernel.

    No gradient flows through the non-members.
    """

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        products = a @ b.T
        squared_lengths = a.square().sum(dim=1)[:, None] + b.square().sum(dim=1)
        return (products - squared_lengths / 2).exp().mean()

    others = others.detach()
    return kernel(members, members) + kernel(others, others) - 2 * kernel(members, others)


@torch.no_grad()
def _accuracy(run: Training, x: Tensor, y: Tensor) -> float:
    run.module.eval()
    rows = torch.randperm(len(y), device=y.device)[:_ROWS_FOR_GAP]
    labels = [run.logits(run.inputs(x[part], augmented=False)).argmax(dim=1) for part in rows.split(128)]
    return float((torch.cat(labels) == y[rows]).float().mean())
