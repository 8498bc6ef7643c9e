"""How far a figure may be from the truth, and how far chance alone can carry it."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from bench.api import Array
from bench.metrics.roc import Roc

LEVEL = 0.05
"""The chance that an interval misses."""
NORMAL_QUANTILE = NormalDist().inv_cdf(1 - LEVEL / 2)
_DRAWS = 2000


@dataclass(frozen=True)
class Interval:
    """A figure with its 95% interval. NaN stands for one that could not be measured."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)

    def mirrored(self) -> "Interval":
        """An AUC, read the way up that puts it above a half."""
        return Interval(1 - self.value, 1 - self.high, 1 - self.low) if self.value < 0.5 else self


def placements(score: Array, member: Array) -> tuple[Array, Array]:
    """DeLong's components: each record's share of the pairs with the other side that are ordered rightly."""

    def below(values: Array, others: Array) -> Array:
        others = np.sort(others)
        order = np.argsort(values)  # a search is several times as fast in order
        counts = np.empty(len(values))
        counts[order] = sum(np.searchsorted(others, values[order], side) for side in ("left", "right"))
        return counts / (2 * len(others))

    return below(score[member], score[~member]), 1 - below(score[~member], score[member])


def _variance(*sides: Array) -> float:
    return sum(float(side.var(ddof=1)) / len(side) if len(side) > 1 else 0.25 for side in sides)


def auc_interval(score: Array, member: Array) -> tuple[float, float]:
    """Give DeLong's 95% interval of an AUC, taken on the logit scale so that it stays inside 0..1.

    Parameters
    ----------
    score, member
        As for `Roc.of`.

    Returns
    -------
    tuple[float, float]
        Its two ends.
    """
    members, others = placements(score, member)
    return auc_ends(float(members.mean()), _variance(members, others), min(len(members), len(others)))


def auc_ends(auc: float, variance: float, smaller_side: int) -> tuple[float, float]:
    if auc in (0, 1):  # no variance to see; bound the chance that so many independent pairs all fell one way
        least = float((LEVEL / 2) ** (1 / smaller_side))
        return (least, 1.0) if auc else (0.0, 1 - least)
    factor = math.exp(min(50, NORMAL_QUANTILE * math.sqrt(variance) / (auc * (1 - auc))))
    return auc / (auc + (1 - auc) * factor), auc / (auc + (1 - auc) / factor)


def tpr_interval(roc: Roc, level: float, *, split_ties: bool = False) -> tuple[float, float]:
    """Give the 95% interval of a TPR. It allows for the doubt in the threshold too.

    Parameters
    ----------
    roc
        The curve.
    level
        The FPR.
    split_ties
        Whether the attacker flips a coin among records that tie.

    Returns
    -------
    tuple[float, float]
        Its two ends.
    """
    rng = np.random.default_rng(0)
    members = roc.true_positives[-1]
    others = roc.false_positives[-1]
    above = rng.binomial(round(others), level, _DRAWS)  # non-members that pass the true threshold
    most = np.searchsorted(roc.false_positives, above, side="right") - 1
    least = np.searchsorted(roc.false_positives, roc.false_positives[most])
    least = np.where(roc.false_positives[most] == above, least, most)
    passing = rng.uniform(roc.true_positives[least], roc.true_positives[most])
    if split_ties:
        within_tie = roc.false_positives[most] != above
        passing = np.where(within_tie, np.interp(above, roc.false_positives, roc.true_positives), passing)
    low, high = np.quantile(rng.beta(passing + 0.5, members - passing + 0.5), [LEVEL / 2, 1 - LEVEL / 2])
    seen = roc.reachable(level) if split_ties else roc.at(level)[0]
    return min(float(low), seen), max(float(high), seen)


def paired_difference(first: Array, second: Array, member: Array) -> tuple[float, float]:
    """Compare two AUCs on the same records.

    Parameters
    ----------
    first, second
        The two sets of scores.
    member
        Whether each record is one.

    Returns
    -------
    tuple[float, float]
        The first AUC minus the second, and half the width of its 95% interval.
    """
    sides = [a - b for a, b in zip(placements(first, member), placements(second, member), strict=True)]
    return float(sides[0].mean()), NORMAL_QUANTILE * math.sqrt(_variance(*sides))


def auc_spread(members: float, others: float, seeds: int = 1) -> float:
    """The standard deviation of a guesser's mean AUC."""
    return math.sqrt((members + others + 1) / (12 * members * others * seeds))


def chance_auc(each: int, attacks: int = 1, seeds: int = 1, *, others: int | None = None) -> float:
    """Give how far from 0.5 an AUC may lie by chance.

    Parameters
    ----------
    each
        The number of members.
    attacks
        How many attacks the reader will take the strongest of.
    seeds
        How many seeds each AUC is the mean of.
    others
        The number of non-members, if it is not `each`.

    Returns
    -------
    float
        The furthest guesser exceeds it at most 5% of the time.
    """
    others = each if others is None else others
    spread = auc_spread(each, others, seeds)
    return NormalDist().inv_cdf(1 - LEVEL / (2 * attacks)) * spread


def chance_advantage(each: int, attacks: int = 1) -> float:
    """Give the advantage that guessing reaches. It is a Kolmogorov-Smirnov statistic, and so never zero.

    Parameters
    ----------
    each
        The number of members, and of non-members.
    attacks
        How many attacks the reader will take the strongest of.

    Returns
    -------
    float
        The strongest guesser exceeds it at most 5% of the time.
    """
    return math.sqrt(math.log(2 * attacks / LEVEL) / each)
