"""The ROC curve, with every threshold kept."""

import math
from dataclasses import dataclass

import numpy as np

from bench.api import Array


@dataclass(frozen=True, eq=False)
class Roc:
    """How many members and non-members are flagged at each distinct score, starting from none."""

    true_positives: Array
    false_positives: Array

    @classmethod
    def of(cls, score: Array, member: Array) -> "Roc":
        """Make the curve of an attack's scores.

        Parameters
        ----------
        score
            A number for each record. Higher means member.
        member
            Whether each is one.

        Returns
        -------
        Roc
            With every threshold.
        """
        distinct, rank = np.unique(-score, return_inverse=True)
        counts = (np.bincount(rank[side], minlength=len(distinct)) for side in (member, ~member))
        return cls(*(np.r_[0, count.cumsum()] for count in counts))

    @property
    def upside_down(self) -> "Roc":
        """The curve of the same scores if lower means member."""
        return Roc(*(flagged[-1] - flagged[::-1] for flagged in (self.true_positives, self.false_positives)))

    @property
    def tpr(self) -> Array:
        """The share of the members that each threshold flags."""
        return np.asarray(self.true_positives / self.true_positives[-1])

    @property
    def fpr(self) -> Array:
        """The share of the non-members that each threshold flags."""
        return np.asarray(self.false_positives / self.false_positives[-1])

    @property
    def auc(self) -> float:
        """The area under the curve."""
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def advantage(self) -> float:
        """The largest gap between the TPR and the FPR, either way."""
        return float(np.abs(self.tpr - self.fpr).max())

    def at(self, level: float) -> tuple[float, float]:
        """Find the best threshold within an FPR. Ties are never split.

        Parameters
        ----------
        level
            The highest FPR that is allowed.

        Returns
        -------
        tuple[float, float]
            The TPR, and the FPR really reached.
        """
        allowed = math.floor(level * self.false_positives[-1] + 1e-9)
        point = np.searchsorted(self.false_positives, allowed, side="right") - 1
        return float(self.tpr[point]), float(self.fpr[point])

    def reachable(self, level: float) -> float:
        """Find the TPR of an attacker who flips a coin among records that tie.

        Parameters
        ----------
        level
            The FPR.

        Returns
        -------
        float
            The TPR there.
        """
        allowed = level * self.false_positives[-1] + 1e-9
        return float(np.interp(allowed, self.false_positives, self.tpr).round(8))


def relative_ranks(score: Array) -> Array:
    """Each score's rank, scaled to 0..1. Ties share theirs."""
    _, level, counts = np.unique(score, return_inverse=True, return_counts=True)
    return np.asarray(((counts.cumsum() - counts / 2) / len(score))[level])
