from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins._papers import YEOM
from bench.plugins.attacks._signals import log_odds


class Threshold(Attack):
    """Members get more probability on their true class: a threshold on the loss."""

    needs = {"probs"}
    paper = YEOM

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        return log_odds(target.probs(candidates.x), candidates.y)
