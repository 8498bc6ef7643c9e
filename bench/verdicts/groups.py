"""An attack's figures within one class or group, and what they mean for the gate."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench import metrics
from bench.api import Array
from bench.checks.columns import FEWEST_RECORDS_NAMED
from bench.metrics.columns import GATE_FPR, read_both_ways
from bench.metrics.intervals import Interval
from bench.verdicts.naming import GroupName


@dataclass(frozen=True, eq=False)
class Group:
    """Its figures are worked out when they are first asked for, since most groups' never are."""

    attack: str
    naming: GroupName
    beats_chance: bool
    _rank: Array
    _member: Array

    @classmethod
    def of(cls, attack: str, naming: GroupName, beats_chance: bool, rank: Array, member: Array) -> "Group":
        """`rank` is NaN for the group's records that the attack did not score."""
        is_scored = ~np.isnan(rank)
        return cls(attack, naming, beats_chance, rank[is_scored], member[is_scored])

    @property
    def name(self) -> str:
        """What anyone may read."""
        return self.naming.shareable

    @property
    def is_small(self) -> bool:
        """Whether its counts would tell of single records."""
        return self.naming.is_small or len(self._member) < FEWEST_RECORDS_NAMED

    @property
    def is_shown(self) -> bool:
        """A small group is shown only if it leaks, and then without its name and counts."""
        return self.beats_chance or not self.is_small

    @property
    def members(self) -> int:
        return int(self._member.sum())

    @property
    def non_members(self) -> int:
        return len(self._member) - self.members

    @property
    def has_both_sides(self) -> bool:
        return self.members > 0 and self.non_members > 0

    @cached_property
    def auc(self) -> Interval:
        if not self.has_both_sides:
            return Interval()
        auc = metrics.Roc.of(self._rank, self._member).auc
        return Interval(auc, *metrics.auc_interval(self._rank, self._member))

    @cached_property
    def tpr(self) -> Interval:
        """At 1% FPR among the group's own non-members."""
        return read_both_ways(self._rank, self._member).tpr if self.has_both_sides else Interval()


@dataclass(frozen=True)
class GroupExposure:
    """The highest TPR among an attack's groups that beat chance, or 0 if none does.

    It is kept in `results.csv`, so that the gate gives the same answer without the scores. NaN means
    that the groups were never tested.
    """

    tpr: float = math.nan
    tpr_low: float = math.nan

    @classmethod
    def of(cls, groups: Iterable[Group]) -> "GroupExposure":
        exposed = [group for group in groups if group.beats_chance]
        highest = max((tpr_for_the_gate(group) for group in exposed), default=0)
        return cls(highest, max((group.tpr.low for group in exposed), default=0))

    @classmethod
    def stored_in(cls, cells: pd.DataFrame) -> "GroupExposure":
        stored = cells.reindex(columns=["group_tpr", "group_tpr_low"]).astype(float)
        return cls(*stored.max(skipna=False))


def most_exposed_first(groups: Iterable[Group]) -> list[Group]:
    """Those that may be shown, by the members surely found beyond guessing, and then by the AUC.

    The low ends count, or a few records would win by luck. Of one group's attacks, the highest TPR is first.
    """
    shown = [group for group in groups if group.has_both_sides and group.is_shown]
    shown.sort(
        key=lambda group: (not group.beats_chance, -max(group.tpr.low, GATE_FPR), -group.auc.mirrored().low)
    )
    place = {group.naming: index for index, group in reversed(list(enumerate(shown)))}
    return sorted(shown, key=lambda group: (place[group.naming], -group.tpr.value))


def tpr_for_the_gate(group: Group) -> float:
    """Under 100 non-members cannot place a threshold at 1% FPR, so the interval's upper end stands in."""
    return group.tpr.high if GATE_FPR * group.non_members < 1 else group.tpr.value
