"""Counts and means with Gaussian noise, to which each record or person gives one value.

Gaussian mechanisms compose exactly: their μ² add up (Dong, Roth and Su 2022, Corollary 3.3). Each query here
has a *weight*, which is its share of one total μ². So the whole preparation is one Gaussian mechanism.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from bench.api import Array, Preparation, PrivacyBudget
from bench.metrics.gaussian import gaussian_mu

_LEAST_SHARE = 0.1
_MOST_SHARE = 0.5
_SHARE_OF_DELTA = 0.1
_CLEAR_ABOVE_Z = 4
_RAREST_VALUE_WANTED = 1 / 40


@dataclass(frozen=True)
class NoisyMean:
    value: float
    noise: float
    """The standard deviation of its noise."""


@dataclass(eq=False)
class NoisyCounts:
    units: int
    """How many records or persons there are, which is public."""
    total_weight: float
    cost: Preparation
    _sensitivity: float
    _rng: np.random.Generator
    _weight_used: float = field(default=0, init=False)

    @classmethod
    def within(
        cls, budget: PrivacyBudget, units: int, total_weight: float, rng: np.random.Generator
    ) -> "NoisyCounts":
        """Its share of the budget lets a query of weight 1 find a value that one unit in forty has."""
        # Replacing a unit takes 1 from one count and adds it to another.
        sensitivity = math.sqrt(2) if budget.replaces else 1
        delta = _SHARE_OF_DELTA * budget.delta
        whole = gaussian_mu(budget.epsilon, budget.delta - delta) ** 2
        wanted_noise = _RAREST_VALUE_WANTED * units / -ndtri(delta / max(1, total_weight) / units)
        needed = total_weight * (sensitivity / wanted_noise) ** 2
        mu = math.sqrt(float(np.clip(needed, _LEAST_SHARE * whole, _MOST_SHARE * whole)))
        return cls(units, total_weight, Preparation(mu, delta), sensitivity, rng)

    def part(self, share: float, total_weight: float) -> "NoisyCounts":
        """That share of its μ² and δ. Its weights may follow from what another part has released."""
        cost = Preparation(self.cost.mu * math.sqrt(share), self.cost.delta * share)
        return NoisyCounts(self.units, total_weight, cost, self._sensitivity, self._rng)

    def threshold(self, weight: float) -> float:
        """Of all the values that one unit alone has, any passes it only with this query's share of δ."""
        chance = self.cost.delta * weight / self.total_weight / self._sensitivity**2 / self.units
        return 1 - float(ndtri(chance)) * self._noise(weight)

    def frequent(self, values: Iterable[Hashable], weight: float) -> dict[Hashable, float]:
        """The noisy count of each value that passes the threshold, the commonest first."""
        counts = Counter(values)
        distinct = sorted(counts, key=repr)
        noisy = np.array([counts[value] for value in distinct]) + self._draw(weight, len(distinct))
        passing = np.flatnonzero(noisy > self.threshold(weight))
        return {distinct[index]: float(noisy[index]) for index in passing[np.argsort(-noisy[passing])]}

    def commonest(self, votes: Array, choices: int, weight: float) -> int:
        """Of the numbers from 0 up to `choices`, which are public. It is 0 unless another clearly wins."""
        noisy = np.bincount(votes, minlength=choices) + self._draw(weight, choices)
        return int(noisy.argmax()) if noisy.max() > _CLEAR_ABOVE_Z * self._noise(weight) else 0

    def mean(self, values: Array, bound: float, weight: float) -> NoisyMean:
        """Each value is first clipped to lie within `bound` of 0."""
        # A replaced value moves the sum by twice the bound, and an added one by the bound.
        scale = bound * self._sensitivity
        total = float(values.clip(-bound, bound).sum()) + scale * float(self._draw(weight, 1)[0])
        return NoisyMean(total / self.units, scale * self._noise(weight) / self.units)

    def _noise(self, weight: float) -> float:
        return self._sensitivity * math.sqrt(self.total_weight / weight) / self.cost.mu

    def _draw(self, weight: float, count: int) -> Array:
        self._weight_used += weight
        if self._weight_used > self.total_weight * (1 + 1e-9):
            raise RuntimeError("the preparation asked more than it has paid for")
        return self._rng.normal(0, self._noise(weight), count)
