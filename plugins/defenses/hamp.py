import math

import numpy as np
from pydantic import Field, NonNegativeFloat
from scipy.optimize import brentq
from scipy.special import entr
from torch import Tensor
from torch.nn import functional

from bench.api import Array, DefenseContext, Samples, State
from bench.plugins._records import record_rngs
from bench.plugins.defenses.undefended import SingleNetwork
from bench.training import Objective, Training


class Hamp(SingleNetwork):
    """HAMP: train towards unsure answers, then release only their order, in a random input's values."""

    needs = {"gradients"}
    hides_confidence = True
    paper = "Chen and Pattabiraman, Overconfidence is a Dangerous Thing, NDSS 2024"

    gamma: float = Field(default=0.95, ge=0, lt=1)
    """The entropy of the soft labels, as a share of the largest possible."""
    alpha: NonNegativeFloat = 0.001
    """The reward for the entropy of an answer."""

    def fit(self, ctx: DefenseContext) -> State:
        soft = Samples(ctx.rows.x, soft_labels(ctx.spec.classes, self.gamma)[ctx.rows.y])
        # A table has no pixel range, and that of its training rows would give their extremes away.
        range_rows = ctx.spare.x if len(ctx.spare) and not ctx.spec.is_image else np.array([0.0, 1.0])
        if not (len(ctx.spare) or ctx.spec.is_image):
            ctx.note("with no spare rows to give the columns' ranges, its random inputs lie in 0..1")
        return {
            "network": ctx.train(soft, objective=RewardEntropy(alpha=self.alpha)),
            "secret": int(ctx.rng("hamp").integers(2**63)),
            "range": [range_rows.min(axis=0), range_rows.max(axis=0)],
        }

    def probs(self, state: State, x: Array) -> Array:
        rngs = record_rngs(x, state["secret"])
        shape = x.shape[1:]
        random_inputs: list[Array]
        if x.ndim == 4:
            random_inputs = [rng.integers(256, size=shape, dtype=np.uint8) for rng in rngs]
        else:
            low, high = state["range"]
            random_inputs = [rng.uniform(low, high, size=shape) for rng in rngs]
        random_probs = state["network"].probs(np.array(random_inputs, dtype=x.dtype))
        # Release the random input's probabilities, in the order of the real input's classes.
        descending = -np.sort(-random_probs, axis=1)
        ranks = np.argsort(-state["network"].logits(x), axis=1, kind="stable").argsort(axis=1)
        return np.take_along_axis(descending, ranks, axis=1)

    def labels(self, state: State, x: Array) -> Array:
        return self.released_network(state).labels(x)


class RewardEntropy(Objective):
    """KL divergence from the soft labels, less `alpha` times the entropy of the answer."""

    alpha: float

    def loss(self, run: Training, inputs: Tensor, y: Tensor) -> Tensor:
        log_probs = run.logits(inputs).log_softmax(dim=1)
        entropy = -(log_probs.exp() * log_probs).sum(dim=1).mean()
        return functional.kl_div(log_probs, y, reduction="batchmean") - self.alpha * entropy


def soft_labels(classes: int, gamma: float) -> Array:
    """[classes, classes]. Row c is the soft label of class c, with an entropy of gamma · ln(classes)."""

    def excess_entropy(confidence: float) -> float:
        entropy = entr(confidence) + (classes - 1) * entr((1 - confidence) / (classes - 1))
        return float(entropy - gamma * math.log(classes))

    confidence = float(brentq(excess_entropy, 1 / classes, 1))
    return np.where(np.eye(classes, dtype=bool), confidence, (1 - confidence) / (classes - 1))
