from collections.abc import Iterator

import numpy as np

from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins.attacks._signals import log, true_class


class Mirror(Attack):
    """A mirror image escapes the hash, so the excluded model, trained on such flips, answers after all."""

    needs = {"probs", "images"}
    adaptive = True

    def variants(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        yield x[:, :, ::-1]

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        (mirrored,) = self.variants(candidates.x, ctx.rng)
        return true_class(log(target.probs(mirrored)) - log(target.probs(candidates.x)), candidates.y)

    def queries_per_record(self) -> int:
        return 2
