from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from bench.api import Array, Attack, AttackContext, Samples, Target
from bench.plugins._papers import MIASHIELD
from bench.plugins.attacks._signals import log_odds


class Retouch(Attack):
    """The threshold attack on a slightly changed copy, which an exact lookup no longer finds."""

    needs = {"probs", "images"}
    paper = MIASHIELD

    change: Literal["pixel", "brightness"] = "pixel"
    """Change the middle pixel, or brighten them all."""
    levels: int = Field(default=1, ge=1, le=127)
    """By how much, of 255."""

    def variants(self, x: Array, rng: np.random.Generator) -> Iterator[Array]:
        changed = x.astype(np.int16)
        if self.change == "brightness":
            changed += self.levels
        else:
            pixel = changed[:, x.shape[1] // 2, x.shape[2] // 2]
            pixel += np.where(pixel < 128, self.levels, -self.levels)
        yield changed.clip(0, 255).astype(np.uint8)

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        (changed,) = self.variants(candidates.x, ctx.rng)
        return log_odds(target.probs(changed), candidates.y)
