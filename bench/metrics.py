"""From scores to figures. Members are the positive class, and every threshold is kept."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from bench.api import Array

LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Roc:
    """How many members and non-members are flagged at each distinct score, starting from none."""

    true_positives: Array
    false_positives: Array

    @classmethod
    def of(cls, score: Array, member: Array) -> "Roc":
        distinct, rank = np.unique(-score, return_inverse=True)
        counts = (np.bincount(rank[side], minlength=len(distinct)) for side in (member, ~member))
        return cls(*(np.r_[0, count.cumsum()] for count in counts))

    @property
    def tpr(self) -> Array:
        return np.asarray(self.true_positives / self.true_positives[-1])

    @property
    def fpr(self) -> Array:
        return np.asarray(self.false_positives / self.false_positives[-1])

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def advantage(self) -> float:
        return float(np.abs(self.tpr - self.fpr).max())

    def at(self, level: float) -> tuple[float, float]:
        """The best TPR at an FPR of at most `level`, and the FPR really reached. Ties are never split."""
        allowed = math.floor(level * self.false_positives[-1] + 1e-9)
        point = np.searchsorted(self.false_positives, allowed, side="right") - 1
        return float(self.tpr[point]), float(self.fpr[point])


def figures(score: Array, member: Array) -> dict[str, float]:
    roc = Roc.of(score, member)
    found = {"auc": roc.auc, "advantage": roc.advantage, "members": int(member.sum())}
    for name, level in (("1pct", 0.01), ("0.1pct", 0.001)):
        if level * (~member).sum() >= 1:
            found[f"tpr_at_{name}_fpr"], found[f"fpr_reached_{name}"] = roc.at(level)
    return found


def chance_auc(each: int, attacks: int = 1, seeds: int = 1) -> float:
    """How far from 0.5 the furthest of several mean AUCs strays by chance, at most 5% of the time."""
    return NormalDist().inv_cdf(1 - LEVEL / (2 * attacks)) * math.sqrt(
        (2 * each + 1) / (12 * each**2 * seeds)
    )


def chance_advantage(each: int, attacks: int = 1) -> float:
    """The same for advantage, which is a Kolmogorov-Smirnov statistic and so never zero."""
    return math.sqrt(math.log(2 * attacks / LEVEL) / each)
