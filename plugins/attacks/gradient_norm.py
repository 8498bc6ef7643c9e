from collections.abc import Set
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target, calibrate
from bench.plugins.attacks._signals import log

if TYPE_CHECKING:
    from bench.training import Network

_VALUES_AT_ONCE = 1 << 23


class GradientNorm(ReferenceAttack):
    """With the weights in hand: training has already flattened a member's gradient."""

    needs = {"weights", "references"}
    paper = (
        "After Nasr, Shokri and Houmansadr, Comprehensive Privacy Analysis of Deep Learning, IEEE S&P 2019"
    )
    libraries = ("scikit-learn", "scipy")

    calibrated: bool = True
    """Compare with the references' gradients. Without that, the norm says little more than the loss."""

    def required(self) -> Set[str]:
        return self.needs if self.calibrated else {"weights"}

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        if not self.calibrated:
            return -log_gradient_norms(target.network, candidates)
        networks = [model.network for model in (target, *(reference.model for reference in ctx.references))]
        signals = np.array([-log_gradient_norms(network, candidates) for network in networks])
        log_probs = np.array([log(network.probs(candidates.x)) for network in networks[1:]])
        members = np.array([reference.members for reference in ctx.references])
        return calibrate(signals, members, candidates.y, log_probs)

    def queries_per_record(self) -> int:
        return 0


def log_gradient_norms(network: "Network", rows: Samples) -> Array:
    """Of each record's own loss, over all trainable weights, in evaluation mode."""
    import torch

    # The loss's gradient by the logits is p − onehot, which underflows for a sure record. So its size is
    # kept as a logarithm, and only its direction goes back through the network.
    logits = network.logits(rows.x).astype(np.float64)
    own = np.arange(logits.shape[1]) == rows.y[:, None]
    others = np.where(own, -np.inf, logits)
    rest = logsumexp(others, axis=1)
    directions = torch.tensor(
        np.exp(others - rest[:, None]) - own, dtype=torch.float32, device=network.device
    )

    module = network.trained_part()
    weights = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}

    def along(weights: dict[str, torch.Tensor], x: torch.Tensor, direction: torch.Tensor) -> torch.Tensor:
        answer: torch.Tensor = torch.func.functional_call(module, weights, (x[None],))
        return answer[0] @ direction

    each = torch.func.vmap(torch.func.grad(along), in_dims=(None, 0, 0))
    step, squares = max(1, _VALUES_AT_ONCE // sum(value.numel() for value in weights.values())), []
    for start in range(0, len(rows), step):
        inputs = network.inputs(rows.x[start : start + step])
        gradients = each(weights, inputs, directions[start : start + step]).values()
        squares.append(
            torch.stack([part.reshape(len(inputs), -1).norm(dim=1) for part in gradients])
            .double()
            .square()
            .sum(0)
        )
    return np.asarray(
        rest - logsumexp(logits, axis=1) + np.log(torch.cat(squares).cpu().numpy() + 1e-300) / 2
    )
