"""The tested classes and groups: what a shareable output may call each, and an attack's figures there."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bench.api import Array
from bench.checks.columns import FEWEST_RECORDS_NAMED, POOL_OF_RARE_VALUES
from bench.metrics.columns import GATE_FPR, auc_of, read_both_ways
from bench.metrics.intervals import Interval
from bench.metrics.panels import Trials
from bench.results.run import GROUP_PREFIX, ROW_COUNT


@dataclass(frozen=True)
class GroupName:
    private: str
    """Such as `class=cat` or `sex=Female`. Only the owner's files may hold it."""
    shareable: str
    is_small: bool


def positions_by_group(rows: pd.DataFrame, scored: pd.MultiIndex) -> dict[GroupName, Array]:
    """For each class and group of a dataset's `rows`, the positions of its records among the `scored`.

    The small groups of each kind are also pooled, since together they may show a leak that none can alone.
    """
    position = scored.get_indexer(rows.index) if len(rows) else np.arange(0)
    record = rows.index.get_level_values("record").to_numpy()
    if ROW_COUNT in rows and rows[ROW_COUNT].nunique() > 1:
        # Those with many rows have the extreme scores, which could hide a leak among those with few.
        fewest = 2 ** row_count_bands(rows)
        bands = [f"{least} to {2 * least - 1}" if least > 1 else "1" for least in fewest]
        rows = rows.assign(**{f"{GROUP_PREFIX}a person's rows": bands})
    positions = {}
    for column, kind in _kinds(rows).items():
        for name, lines in _named_lines(rows[column], kind, record):
            own = np.sort(pd.unique(position[lines]))
            if (own >= 0).any():
                positions[name] = own[own >= 0]
    return positions


def row_count_bands(rows: pd.DataFrame) -> Array:
    """0 for a person with one row, 1 for two or three, 2 for four to seven, and so on."""
    counts = rows.reindex(columns=[ROW_COUNT])[ROW_COUNT].fillna(1).to_numpy(float)
    return np.asarray(np.log2(counts).astype(int))


def _kinds(rows: pd.DataFrame) -> dict[str, str]:
    """The name of each column that divides the records."""
    kinds = {"label": "class"} if "label" in rows else {}
    kinds |= {name: name.removeprefix(GROUP_PREFIX) for name in rows.columns if name.startswith(GROUP_PREFIX)}
    if list(kinds.values()).count("class") > 1:
        kinds[GROUP_PREFIX + "class"] = "group class"
    return kinds


def _named_lines(values: "pd.Series[str]", kind: str, record: Array) -> Iterator[tuple[GroupName, Array]]:
    def is_small(lines: Array) -> bool:
        return len(pd.unique(record[lines])) < FEWEST_RECORDS_NAMED  # a record may be in several seeds

    lines_by_name = {
        f"{kind}={value}": np.asarray(lines)
        for value, lines in values.groupby(values.to_numpy()).indices.items()
    }
    small = {name: lines for name, lines in lines_by_name.items() if is_small(lines)}
    pooled = np.concatenate([np.arange(0), *small.values()])
    # Where all but a few records have one value, its counts and the kind's own name would give the few away.
    is_a_rare_flag = bool(small) and len(lines_by_name) == len(small) + 1 and is_small(pooled)
    for name, lines in lines_by_name.items():
        if name in small:
            shareable = "a small group" if is_a_rare_flag else f"{kind}=(one rare value)"
            yield GroupName(name, shareable, is_small=True), lines
        elif not is_a_rare_flag:
            yield GroupName(name, name, is_small=False), lines
    if len(small) > 1 and not is_a_rare_flag:
        name = f"{kind}={POOL_OF_RARE_VALUES}"
        yield GroupName(name, name, is_small(pooled)), pooled


@dataclass(frozen=True, eq=False)
class Group:
    """Its figures are worked out when they are first asked for, since most groups' never are."""

    attack: str
    naming: GroupName
    beats_chance: bool
    _rank: Array
    _member: Array
    _trials: Trials | None

    @classmethod
    def of(
        cls,
        attack: str,
        naming: GroupName,
        beats_chance: bool,
        rank: Array,
        member: Array,
        trials: Trials | None,
    ) -> "Group":
        """`rank` is NaN for the group's records that the attack did not score."""
        is_scored = ~np.isnan(rank)
        return cls(
            attack, naming, beats_chance, rank[is_scored], member[is_scored], trials and trials[is_scored]
        )

    @property
    def name(self) -> str:
        """What anyone may read."""
        return self.naming.shareable

    @property
    def is_small(self) -> bool:
        """Whether its counts would tell of single records."""
        return self.naming.is_small or self._records(np.ones_like(self._member)) < FEWEST_RECORDS_NAMED

    @property
    def is_shown(self) -> bool:
        """A small group is shown only if it leaks, and then without its name and counts."""
        return self.beats_chance or not self.is_small

    @property
    def members(self) -> int:
        return self._records(self._member)

    @property
    def non_members(self) -> int:
        return self._records(~self._member)

    def _records(self, is_counted: Array) -> int:
        """In a panel, a record has several scores, and is on both sides."""
        return self._trials.records_among(is_counted) if self._trials else int(is_counted.sum())

    @property
    def has_both_sides(self) -> bool:
        return self.members > 0 and self.non_members > 0

    @cached_property
    def auc(self) -> Interval:
        return auc_of(self._rank, self._member, self._trials) if self.has_both_sides else Interval()

    @cached_property
    def tpr(self) -> Interval:
        """At 1% FPR among the group's own non-members."""
        if not self.has_both_sides:
            return Interval()
        return read_both_ways(self._rank, self._member, trials=self._trials).tpr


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
    """Those that may be shown, by the members found beyond guessing, and then by the low end of the AUC.

    Of one group's attacks, the highest TPR is first.
    """
    shown = [group for group in groups if group.has_both_sides and group.is_shown]
    shown.sort(key=lambda group: (not group.beats_chance, -_credited_tpr(group), -group.auc.mirrored().low))
    place = {group.naming: index for index, group in reversed(list(enumerate(shown)))}
    return sorted(shown, key=lambda group: (place[group.naming], -group.tpr.value))


def _credited_tpr(group: Group) -> float:
    """By the TPR itself, a few records would win by luck. By its low end, a small group would never win."""
    tpr = group.tpr
    return max(GATE_FPR, (tpr.low + tpr.value) / 2 if group.beats_chance else tpr.low)


def tpr_for_the_gate(group: Group) -> float:
    """Under 100 non-members cannot place a threshold at 1% FPR, so the interval's upper end stands in."""
    return group.tpr.high if GATE_FPR * group.non_members < 1 else group.tpr.value
