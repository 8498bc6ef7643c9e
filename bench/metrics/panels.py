"""Intervals for the pooled scores of a panel, whose targets share their records and differ by training.

Each interval has two parts. The first treats a record with all its scores as one draw. The second adds
whatever the targets differ by beyond what their records would explain.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from bench.api import Array
from bench.metrics.intervals import LEVEL, NORMAL_QUANTILE, Interval, auc_ends, placements, tpr_interval
from bench.metrics.roc import Roc

_MOST_BLOCKS = 10
_FEWEST_FLAGGED_TO_COMPARE = 30
_LEAST_CORRELATION = 0.01
_SHARE_OF_OWN_NOISE = 0.5


@dataclass(frozen=True, eq=False)
class Trials:
    """Which record and which target each of a panel's scores is of."""

    record: Array
    target: Array

    def __getitem__(self, rows: Array) -> "Trials":
        return Trials(self.record[rows], self.target[rows])

    def records_among(self, rows: Array) -> int:
        return int(np.count_nonzero(np.bincount(self._record_number[rows])))

    def auc(self, score: Array, member: Array) -> Interval:
        """With its 95% interval."""
        of_members, of_others = placements(score, member)
        auc = float(of_members.mean())
        influence = np.empty(len(score))
        influence[member] = (of_members - auc) / len(of_members)
        influence[~member] = (of_others - auc) / len(of_others)
        of_records = _squared_sums(influence, self._record_number)
        blocks = self._blocks
        block_count = blocks.max() + 1
        between_targets = _squared_sums(influence, blocks) * block_count / max(1, block_count - 1)
        # Targets that share their records differ by less than independent ones would.
        explained = _SHARE_OF_OWN_NOISE * float(influence @ influence)
        variance = of_records + _from_training(between_targets, explained, block_count)
        fewest_records = min(self.records_among(side) for side in (member, ~member))
        return Interval(auc, *auc_ends(auc, variance, fewest_records))

    def tpr(self, score: Array, member: Array, fpr: float) -> Interval:
        """With its 95% interval. The attacker flips a coin among records that tie."""
        roc = Roc.of(score, member)
        value = roc.reachable(fpr)
        repeats, correlations = self._dependence(score, member, fpr)
        low, high = _thinned_interval(roc, fpr, 1 + (repeats - 1) * correlations)
        if_independent = np.ptp(tpr_interval(roc, fpr, split_ties=True)) / (2 * NORMAL_QUANTILE)
        left_out = self._tpr_without_each_block(score, member, fpr)
        between_targets = (len(left_out) - 1) * left_out.var()  # the jackknife's
        explained = (1 - correlations.mean()) * if_independent**2
        further_reach = NORMAL_QUANTILE * math.sqrt(_from_training(between_targets, explained, len(left_out)))
        below = math.hypot(value - low, further_reach)
        above = math.hypot(high - value, further_reach)
        return Interval(value, max(0, value - below), min(1, value + above))

    def least_width_of_tpr(self, score: Array, member: Array, fpr: float) -> float:
        """The width that the interval of `tpr` would keep with any number of models, on these records."""
        repeats, correlations = self._dependence(score, member, fpr)
        thinning = repeats * correlations.clip(_LEAST_CORRELATION)
        return float(np.ptp(_thinned_interval(Roc.of(score, member), fpr, thinning)))

    @cached_property
    def _record_number(self) -> Array:
        """Each score's record, numbered from 0."""
        return np.unique(self.record, return_inverse=True)[1]

    @cached_property
    def _blocks(self) -> Array:
        """Each score's target, numbered from 0. In a large panel, neighbouring targets count as one."""
        targets, number = np.unique(self.target, return_inverse=True)
        return np.asarray(number * min(len(targets), _MOST_BLOCKS) // len(targets))

    def _dependence(self, score: Array, member: Array, fpr: float) -> tuple[Array, Array]:
        """For the members and then the others: a record's number of scores, and how alike their flags are."""
        others = score[~member]
        share_flagged = min(0.5, max(fpr, _FEWEST_FLAGGED_TO_COMPARE / len(others)))
        threshold = np.quantile(others, 1 - share_flagged, method="higher")
        is_flagged = score >= threshold if (others >= threshold).mean() <= 0.5 else score > threshold
        repeats = np.ones(2)
        correlations = np.ones(2)  # unless the flags vary, which shows it
        for index, side in enumerate((member, ~member)):
            repeats[index] = _squared_sums(np.ones(side.sum()), self._record_number[side]) / side.sum()
            centred = is_flagged[side] - is_flagged[side].mean()
            if centred.any() and repeats[index] > 1:
                design_effect = _squared_sums(centred, self._record_number[side]) / (centred @ centred)
                correlations[index] = (design_effect - 1) / (repeats[index] - 1)
        return repeats, correlations.clip(0, 1)

    def _tpr_without_each_block(self, score: Array, member: Array, fpr: float) -> Array:
        distinct, rank = np.unique(-score, return_inverse=True)
        blocks = self._blocks
        found = []
        for block in range(blocks.max() + 1):
            sides = [side & (blocks != block) for side in (member, ~member)]
            if all(side.any() for side in sides):
                counts = (np.bincount(rank[side], minlength=len(distinct)) for side in sides)
                found.append(Roc(*(np.r_[0, count.cumsum()] for count in counts)).reachable(fpr))
        return np.array(found or [0])


def _squared_sums(values: Array, clusters: Array) -> float:
    sums = np.bincount(clusters, values)
    return float(sums @ sums)


def _from_training(between_targets: float, explained: float, blocks: int) -> float:
    """The variance that the records do not explain, enlarged as Student's t asks for so few targets."""
    if blocks < 2:
        return 0
    return float(
        max(0, between_targets - explained) * (stdtrit(blocks - 1, 1 - LEVEL / 2) / NORMAL_QUANTILE) ** 2
    )


def _thinned_interval(roc: Roc, fpr: float, design_effects: Array) -> tuple[float, float]:
    """The interval of as many independent scores as the two sides are worth (Korn and Graubard 1998)."""
    thinned = Roc(roc.true_positives / design_effects[0], roc.false_positives / design_effects[1])
    return tpr_interval(thinned, fpr, split_ties=True)
