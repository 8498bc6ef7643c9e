from collections.abc import Iterator, Set
from typing import Literal

import numpy as np

from bench.api import Array, Attack, AttackContext, Samples, Schema, Spec, Target
from bench.plugins.attacks._signals import in_batches, log


class Nudge(Attack):
    """Flip one lowest bit. The answer jumps only if the defense recognised the record as it was."""

    needs = {"probs"}
    adaptive = True

    answers: Literal["probs", "labels"] = "probs"
    """Measure the change in log-probabilities, or only whether the label changed."""

    def required(self) -> Set[str]:
        return {self.answers}

    def variants_for(self, x: Array, spec: Spec, rng: np.random.Generator) -> Iterator[Array]:
        nudged = x.copy().reshape(len(x), -1)
        feature = 0 if spec.is_image else _finest_feature(x, spec.schema)
        nudged.view(f"u{x.itemsize}")[:, feature] ^= 1
        yield nudged.reshape(x.shape)

    def variants(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        return self.variants_for(x, Spec(x.shape[1:], 0, schema=Schema.guess(x)), rng)

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        return np.concatenate([self._jumps(target, rows.x, ctx) for rows in in_batches(candidates)])

    def _jumps(self, target: Target, x: Array, ctx: AttackContext) -> Array:
        (nudged,) = self.variants_for(x, ctx.spec, ctx.rng)
        if self.answers == "labels":
            return np.asarray(target.labels(nudged) != target.labels(x), dtype=np.float64)
        return np.asarray(np.abs(log(target.probs(nudged)) - log(target.probs(x))).sum(axis=1))

    def queries_per_record(self) -> int:
        return 2


def _finest_feature(x: Array, schema: Schema) -> int:
    """Among the most distinct values, the least change is the least that a model can notice."""
    distinct_values = np.array([len(np.unique(values)) for values in x.T])
    is_measurement = schema.measurements(x)
    return int(np.argmax(distinct_values * is_measurement if is_measurement.any() else distinct_values))
