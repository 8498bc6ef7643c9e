from collections.abc import Set
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target, calibrate
from bench.plugins.attacks._signals import log

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bench.training import Network

_GRADIENT_VALUES_AT_ONCE = 1 << 23
_ACTIVATION_VALUES_AT_ONCE = 1 << 27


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
        networks = [target.network, *(reference.model.network for reference in ctx.references)]
        signals = np.array([-log_gradient_norms(network, candidates) for network in networks])
        log_probs = np.array([log(network.probs(candidates.x)) for network in networks[1:]])
        members = np.array([reference.members for reference in ctx.references])
        return calibrate(signals, members, candidates.y, log_probs)

    def queries_per_record(self) -> int:
        return 0


def log_gradient_norms(network: "Network", rows: Samples) -> Array:
    """For each record, the log of its loss gradient's norm over all trainable weights, in evaluation mode."""
    import torch

    from bench.training import differentiating

    # The loss's gradient by the logits is p − onehot, which underflows for a sure record. So its size is
    # kept as a logarithm, and only its direction goes back through the network.
    logits = network.logits(rows.x).astype(np.float64)
    is_true_class = np.arange(logits.shape[1]) == rows.y[:, None]
    other_logits = np.where(is_true_class, -np.inf, logits)
    log_sum_of_others = logsumexp(other_logits, axis=1)
    log_sizes = log_sum_of_others - logsumexp(logits, axis=1)  # log(1 − p) of the true class
    shares_of_others = np.exp(other_logits - log_sum_of_others[:, None])
    directions = torch.tensor(shares_of_others - is_true_class, dtype=torch.float32, device=network.device)

    with differentiating(network.device):
        squared_norms = _squared_norms(network, rows, directions)
    return np.asarray(log_sizes + np.log(squared_norms + 1e-300) / 2)


def _squared_norms(network: "Network", rows: Samples, directions: "Tensor") -> Array:
    module = network.trained_part()
    batch_size = _batch_size(module, network.inputs(rows.x[:1]))
    gradient_norms = _norms_together
    squared_norms = []
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        inputs = network.inputs(rows.x[batch])
        try:
            norms = gradient_norms(module, inputs, directions[batch])
        except RuntimeError:
            # `vmap` lacks some operations, and cannot branch on a value. A real fault is raised again here.
            gradient_norms = _norms_one_by_one
            norms = gradient_norms(module, inputs, directions[batch])
        squared_norms.append(np.square(norms.cpu().numpy(), dtype=np.float64).sum(axis=0))
    return np.concatenate(squared_norms)


def _batch_size(module: "nn.Module", one_record: "Tensor") -> int:
    """As many records as there is room for: their gradients, and the activations kept to compute those."""
    import torch

    kept_sizes = []

    def note_size(kept: "Tensor") -> "Tensor":
        kept_sizes.append(kept.numel())
        return kept.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note_size, lambda kept: kept):
        module(one_record)
    weight_count = sum(weights.numel() for weights in module.parameters() if weights.requires_grad)
    by_gradients = _GRADIENT_VALUES_AT_ONCE // weight_count
    by_activations = _ACTIVATION_VALUES_AT_ONCE // max(1, sum(kept_sizes))
    return max(1, min(by_gradients, by_activations))


def _norms_together(module: "nn.Module", inputs: "Tensor", directions: "Tensor") -> "Tensor":
    """[parameters, records] norms of the gradient of each record's logits along its direction."""
    import torch

    weights = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}

    def projected_logits(weights: dict[str, "Tensor"], x: "Tensor", direction: "Tensor") -> "Tensor":
        answer: Tensor = torch.func.functional_call(module, weights, (x[None],))
        return answer[0] @ direction

    per_record_gradients = torch.func.vmap(torch.func.grad(projected_logits), in_dims=(None, 0, 0))
    gradients = per_record_gradients(weights, inputs, directions).values()
    return torch.stack([gradient.reshape(len(inputs), -1).norm(dim=1) for gradient in gradients])


def _norms_one_by_one(module: "nn.Module", inputs: "Tensor", directions: "Tensor") -> "Tensor":
    """The same as `_norms_together`, by plain autograd, which is slower and takes any model."""
    import torch

    weights = [value for value in module.parameters() if value.requires_grad]
    norms = []
    for x, direction in zip(inputs, directions, strict=True):
        with torch.enable_grad():
            projected = module(x[None])[0] @ direction
        gradients = torch.autograd.grad(projected, weights, materialize_grads=True)
        norms.append(torch.stack([gradient.to_dense().norm() for gradient in gradients]))
    return torch.stack(norms, dim=1)
