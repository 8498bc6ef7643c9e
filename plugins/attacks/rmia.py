from collections.abc import Set
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target
from bench.plugins.attacks._signals import true_class

_FLOOR = 1e-45


class Rmia(ReferenceAttack):
    """RMIA: how much likelier the target finds the record's label than the references do."""

    needs = {"probs", "references"}
    paper = "Zarifzadeh, Liu and Shokri, Low-Cost High-Power Membership Inference Attacks, ICML 2024"

    mode: Literal["online", "offline"] = "online"
    """`offline` uses only the references without the record, and compares with known non-members."""
    a: float = Field(default=0.3, ge=0, le=1)
    """Where no reference saw a record, one that had is taken to give it a·p + 1 − a."""
    gamma: PositiveFloat = 1
    """By what factor the ratio must be larger."""

    def required(self) -> Set[str]:
        return self.needs | ({"known"} if self.mode == "offline" else set())

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        def likelihoods(rows: Samples) -> tuple[Array, Array]:
            models = [target, *(reference.model for reference in ctx.references)]
            found = np.array([true_class(model.probs(rows.x), rows.y) for model in models]) + _FLOOR
            return found[0], found[1:]

        own, references = likelihoods(candidates)
        if self.mode == "online":
            # The share of a population that a ratio beats rises with that ratio, so they rank alike.
            return np.asarray(np.log(own / references.mean(axis=0)))
        outside = ~np.array([reference.members for reference in ctx.references])
        prior = self._prior(references.mean(axis=0, where=outside))
        known, member = ctx.known
        theirs, references = likelihoods(known[~member])
        ratios = np.sort(theirs / self._prior(references.mean(axis=0)))
        ratio = own / prior
        # The ratio itself breaks ties, which would otherwise hide the surest members among a few non-members.
        return np.asarray(
            (np.searchsorted(ratios, ratio / self.gamma) + ratio / (2 + 2 * ratio)) / len(ratios)
        )

    def _prior(self, outside: Array) -> Array:
        return ((1 + self.a) * outside + (1 - self.a)) / 2
