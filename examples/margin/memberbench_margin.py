import numpy as np

from bench import hookimpl
from bench.api import Attack


class Margin(Attack):
    """Members sit further from the runner-up class."""

    needs = {"probs"}
    power: float = 1.0

    def score(self, target, candidates, ctx):
        top = np.sort(target.probs(candidates.x), axis=1)
        return (top[:, -1] - top[:, -2]) ** self.power


@hookimpl
def bench_attacks():
    return {"margin": Margin}
