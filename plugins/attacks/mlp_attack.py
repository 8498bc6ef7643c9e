import numpy as np

from bench.api import Array
from bench.plugins._papers import ML_LEAKS
from bench.plugins.attacks._learned import LearnedFromProbs, best_network


class MlpAttack(LearnedFromProbs):
    """A small neural network on the probabilities and the loss."""

    paper = ML_LEAKS

    def learn(self, known: Array, member: Array, unknown: Array, rng: np.random.Generator) -> Array:
        return best_network([(64,), (32, 32)], known, member, unknown, rng)
