import numpy as np

from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins._papers import YEOM


class Gap(Attack):
    """A record is a member if it is classified correctly."""

    needs = {"labels"}
    paper = YEOM

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        return np.asarray(target.labels(candidates.x) == candidates.y, dtype=np.float64)
