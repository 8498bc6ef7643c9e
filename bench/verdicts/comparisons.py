"""The suite's `compare`: whether two defenses differ by more than training twice would.

Each seed gives one difference, and Student's t tests their mean. Holm's method then corrects for all the
tests on one dataset. One seed cannot show how much training varies, so it gets no test.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from bench import metrics
from bench.results.dataset import DatasetResults
from bench.verdicts.evidence import highest_auc
from bench.verdicts.judged import JudgedDataset
from bench.verdicts.verdict import Verdict, decide

BySeed = pd.DataFrame
"""Indexed by seed. It has the figure as `value`, and the counts `members` and `non_members`."""
ACCURACY = "accuracy"
TOP_AUC = "top AUC"
TPR = "TPR at 1% FPR"

_NORMAL_QUANTILE = 1.959964


@dataclass(frozen=True, eq=False)
class SeedFigures:
    """Their means are the figures of the row's verdict."""

    accuracy: BySeed
    auc: BySeed
    tpr: BySeed

    @classmethod
    def of(cls, dataset: DatasetResults, verdict: Verdict) -> "SeedFigures":
        cells = dataset.cells(verdict.defense)
        highest = highest_auc(verdict.evidence.values())
        strongest = verdict.strongest
        return cls(
            _by_seed(cells.sort_values("non_members", ascending=False), "test_accuracy"),
            mirrored_auc(dataset.cells(verdict.defense, highest.attack if highest else "")),
            _by_seed(
                dataset.cells(verdict.defense, strongest.attack if strongest else ""), "tpr_at_1pct_fpr"
            ),
        )


def mirrored_auc(cells: pd.DataFrame) -> BySeed:
    """One attack's, read the way up that puts its mean above a half."""
    auc = _by_seed(cells, "auc")
    return auc.assign(value=1 - auc["value"]) if auc["value"].mean() < 0.5 else auc


def spread(figure: BySeed) -> float:
    """The standard deviation over seeds. NaN with one seed."""
    return float(figure["value"].std())


def _by_seed(cells: pd.DataFrame, column: str) -> BySeed:
    figures = cells.dropna(subset=column).drop_duplicates("seed").set_index("seed").sort_index()
    return figures[[column, "members", "non_members"]].astype(float).rename(columns={column: "value"})


class _Cell(NamedTuple):
    defense: str
    attack: str


@dataclass(frozen=True)
class Difference:
    """One figure of the first defense less that of the second, over the seeds that both have."""

    figure: str
    first: float
    second: float
    seeds: int
    standard_error: float
    """NaN if it cannot be told."""
    corrected_p: float = math.nan
    """NaN if it was not tested."""

    @property
    def value(self) -> float:
        return self.first - self.second

    @property
    def half_width(self) -> float:
        """Of its own 95% interval, which allows for no other comparison."""
        if self.seeds == 1:
            return _NORMAL_QUANTILE * self.standard_error
        return float(stdtrit(self.seeds - 1, 1 - metrics.LEVEL / 2)) * self.standard_error

    @property
    def uncorrected_p(self) -> float:
        if self.seeds == 1:
            return math.nan
        if self.value == 0:
            return 1
        return 2 * float(stdtr(self.seeds - 1, -abs(self.value) / max(self.standard_error, 1e-12)))

    @property
    def is_significant(self) -> bool:
        return self.corrected_p < metrics.LEVEL


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    tested: list[Difference]
    """In accuracy, in each one's highest AUC, and in the TPR of each one's strongest attack."""
    by_attack: list[Difference]
    """In AUC. These only describe, since testing them all would leave the three tests little power."""


def comparisons(dataset: JudgedDataset) -> list[Comparison]:
    found = [
        Comparison(
            first, second, list(_tested(dataset, first, second)), list(_by_attack(dataset, first, second))
        )
        for first, second in dataset.experiment.compare
    ]
    corrected = iter(holm([each.uncorrected_p for comparison in found for each in comparison.tested]))
    return [
        replace(comparison, tested=[replace(each, corrected_p=next(corrected)) for each in comparison.tested])
        for comparison in found
        if comparison.tested
    ]


def holm(p_values: Sequence[float]) -> list[float]:
    """The chance that any true equality gets a corrected value under a level is at most that level."""
    order = sorted((index for index, p in enumerate(p_values) if not math.isnan(p)), key=p_values.__getitem__)
    corrected = [math.nan] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(order):
        highest = max(highest, min(1, (len(order) - rank) * p_values[index]))
        corrected[index] = highest
    return corrected


def _tested(dataset: JudgedDataset, first: str, second: str) -> Iterator[Difference]:
    verdicts = [dataset.on_shared_attacks[first], dataset.on_shared_attacks[second]]
    # An attack that only one of them met, as `confirm` may be, would count against that one alone.
    in_common = [attack for attack in verdicts[0].evidence if attack in verdicts[1].evidence]
    if any(len(verdict.evidence) > len(in_common) for verdict in verdicts):
        verdicts = [decide(dataset, verdict.defense, in_common) for verdict in verdicts]
    one, other = (SeedFigures.of(dataset, verdict) for verdict in verdicts)
    yield from _of_shares(ACCURACY, one.accuracy, other.accuracy, "non_members")
    first_attack, second_attack = (highest_auc(verdict.evidence.values()) for verdict in verdicts)
    if first_attack and second_attack:
        yield from _of_aucs(
            dataset, TOP_AUC, _Cell(first, first_attack.attack), _Cell(second, second_attack.attack)
        )
    yield from _of_shares(TPR, one.tpr, other.tpr, "members")


def _by_attack(dataset: JudgedDataset, first: str, second: str) -> Iterator[Difference]:
    for attack in dataset.attacks:
        yield from _of_aucs(dataset, attack, _Cell(first, attack), _Cell(second, attack))


def _of_shares(figure: str, first: BySeed, second: BySeed, counted: str) -> Iterator[Difference]:
    """Shares of a few records may agree on every seed by luck, so their error has a floor."""
    both = first.merge(second, on="seed", suffixes=("", "_second"))
    if both.empty:
        return
    # The two must disagree on at least as many records as their shares differ by.
    disagreeing = np.maximum((both["value"] - both["value_second"]).abs(), 1 / both[counted])
    floor = math.sqrt((disagreeing / both[counted]).sum()) / len(both)
    error = max(floor, _error_between_seeds(both)) if len(both) > 1 else math.nan
    yield Difference(figure, both["value"].mean(), both["value_second"].mean(), len(both), error)


def _of_aucs(dataset: JudgedDataset, figure: str, first: _Cell, second: _Cell) -> Iterator[Difference]:
    one, other = (mirrored_auc(dataset.cells(*cell)) for cell in (first, second))
    both = one.merge(other, on="seed", suffixes=("", "_second"))
    if both.empty:
        return
    errors = [_error_between_seeds(both), _error_from_records(dataset, first, second)]
    error = max((each for each in errors if not math.isnan(each)), default=math.nan)
    yield Difference(figure, both["value"].mean(), both["value_second"].mean(), len(both), error)


def _error_between_seeds(both: BySeed) -> float:
    return float((both["value"] - both["value_second"]).std()) / math.sqrt(len(both))


def _error_from_records(dataset: JudgedDataset, first: _Cell, second: _Cell) -> float:
    """DeLong's paired error, which the draw of records alone gives. NaN if the scores were not kept."""
    both = dataset.scores(*first).merge(dataset.scores(*second), on=["seed", "record", "member"])
    first_sign, second_sign = (
        math.copysign(1, dataset.cells(*cell)["auc"].mean() - 0.5) for cell in (first, second)
    )
    half_widths = [
        metrics.paired_difference(
            first_sign * rows["score_x"].to_numpy(),
            second_sign * rows["score_y"].to_numpy(),
            rows["member"].to_numpy(),
        )[1]
        for _, rows in both.groupby("seed")
        if rows["member"].nunique() == 2
    ]
    return (
        float(np.linalg.norm(half_widths)) / len(half_widths) / _NORMAL_QUANTILE if half_widths else math.nan
    )
