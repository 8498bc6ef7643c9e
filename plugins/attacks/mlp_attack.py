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
        return network_scores([(64,), (32, 32)], [0.01, 1], known, member, unknown, rng, search=self.search)
