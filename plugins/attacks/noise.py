from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.api import Array, Attack, AttackContext, Samples, Schema, Spec, Target
from bench.plugins._papers import LABEL_ONLY
from bench.plugins.attacks._signals import in_batches


class Noise(Attack):
    """Members lie further from the decision boundary, so more of their noisy copies keep the right label."""

    needs = {"labels"}
    paper = LABEL_ONLY

    copies: PositiveInt = 16
    sigma: PositiveFloat = 0.025
    """The Gaussian noise's deviation, as a share of the pixel range, or of each column's."""
    swapped: float = Field(default=0.2, gt=0, le=1)
    """In a table of only categories, the chance that a copy takes each column from another record."""

    def variants(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        return self.variants_for(x, Spec(x.shape[1:], 0, schema=Schema.guess(x)), rng)

    def variants_for(self, x: Array, spec: Spec, rng: np.random.Generator) -> Iterator[Array]:
        if not spec.is_image:
            low = x.min(axis=0)
            high = x.max(axis=0)
            deviation = self.sigma * (high - low) * spec.schema.measurements(x)
            for _ in range(self.copies):
                if deviation.any():
                    yield (x + deviation * rng.normal(size=x.shape[1])).clip(low, high)
                else:
                    yield spec.schema.view(x, self.swapped, rng)
            return
        # Records share each copy's noise: a score depends on no other record, and drawing is cheap.
        for _ in range(self.copies):
            noise = np.rint(rng.normal(0, 255 * self.sigma, x.shape[1:])).clip(-255, 255).astype(np.int16)
            # Clipping first keeps the sum in bytes, which wrap around to the right value.
            copy = np.maximum(x, (-noise).clip(0).astype(np.uint8))
            np.minimum(copy, (255 - noise.clip(0)).astype(np.uint8), out=copy)
            yield np.add(copy, noise.astype(np.uint8), out=copy)

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        correct = []
        for rows in in_batches(candidates):
            variants = self.variants_for(
                rows.x, ctx.spec, deepcopy(ctx.rng)
            )  # every batch gets the same noise
            correct.append(np.sum([target.labels(x) == rows.y for x in variants], axis=0))
        return np.asarray(np.concatenate(correct) / self.copies)

    def queries_per_record(self) -> int:
        return self.copies
