from collections.abc import Set
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target
from bench.plugins.attacks._signals import read_from_probs, true_class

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
    """In `offline` mode, the factor by which a record's ratio must exceed a non-member's."""

    @model_validator(mode="after")
    def _gamma_needs_offline_mode(self) -> Self:
        if self.mode == "online" and self.gamma != 1:
            raise ValueError(
                "`gamma` has no effect in online mode, which compares with no population; "
                "remove it, or set `mode: offline`"
            )
        return self

    def required(self) -> Set[str]:
        return self.needs | ({"known"} if self.mode == "offline" else set())

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        by_target = _likelihoods(target, candidates, ctx)
        by_references = _reference_likelihoods(ctx, candidates)
        not_trained_on = ~np.array([reference.members for reference in ctx.references])
        if self.mode == "online":
            # The two sides weigh alike, however many references each has.
            inside, outside = (
                by_references.mean(axis=0, where=side) for side in (~not_trained_on, not_trained_on)
            )
            # The share of a population that a ratio beats rises with that ratio, so they rank alike.
            return np.asarray(np.log(by_target / ((inside + outside) / 2)))
        ratios = by_target / self._prior(by_references.mean(axis=0, where=not_trained_on))

        known, member = ctx.known
        population = known[~member]
        population_by_target = _likelihoods(target, population, ctx)
        population_prior = self._prior(_reference_likelihoods(ctx, population).mean(axis=0))
        population_ratios = np.sort(population_by_target / population_prior)

        beaten = np.searchsorted(population_ratios, ratios / self.gamma)
        # Without this, the surest members would tie with a few non-members. It stays under a half.
        tie_breaker = ratios / (2 + 2 * ratios)
        return np.asarray((beaten + tie_breaker) / len(population_ratios))

    def _prior(self, likelihood_if_out: Array) -> Array:
        """Pr(x): the mean of a record's likelihood when left out and its estimate when trained on."""
        return ((1 + self.a) * likelihood_if_out + (1 - self.a)) / 2


def _likelihoods(model: Target, rows: Samples, ctx: AttackContext) -> Array:
    """The probability that the model gives each row's label."""
    return read_from_probs(true_class, model, rows, ctx.spec) + _FLOOR


def _reference_likelihoods(ctx: AttackContext, rows: Samples) -> Array:
    """[references, rows]."""
    return np.array([_likelihoods(reference.model, rows, ctx) for reference in ctx.references])
