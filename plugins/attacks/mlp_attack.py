from typing import Any

import numpy as np

from bench.api import Array
from bench.plugins._papers import ML_LEAKS
from bench.plugins.attacks._learned import LearnedFromProbs, network_scores


class MlpAttack(LearnedFromProbs):
    """A small neural network on the probabilities and the loss."""

    paper = ML_LEAKS

    search: bool = True
    """Choose among four networks by cross-validation. Otherwise they are averaged, which is quicker."""

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        options: dict[str, list[Any]] = {"hidden_layer_sizes": [(64,), (32, 32)], "alpha": [0.01, 1]}
        return network_scores(options, known, member, unknown, rng, search=self.search)
