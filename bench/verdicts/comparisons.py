"""The suite's `compare`: whether two defenses differ by more than training twice would.

Each seed gives one difference, and Student's t tests their mean. Holm's method then corrects for all the
tests on one dataset. One seed cannot show how much training varies, so it gets no test, unless
its rows are panels. Their intervals allow for training, and give the difference its standard error.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from cachetools import cached
from scipy.special import stdtr, stdtrit

from bench import metrics
from bench.metrics.intervals import NORMAL_QUANTILE, Interval
from bench.protocol.split import HALVES
from bench.results.dataset import DatasetResults
from bench.verdicts.evidence import highest_auc, over_seeds
from bench.verdicts.judged import JudgedDataset
from bench.verdicts.verdict import Verdict

BySeed = pd.DataFrame
"""Indexed by seed. It has the figure's `value`, `low` and `high`, and `members` and `non_members`."""
ACCURACY = "accuracy"
TOP_AUC = "top AUC"
TPR = "TPR at 1% FPR"
TPR_AT_THE_LOWEST_RATE = "TPR at 0.1% FPR"

_AT_THE_LOWEST_RATE = "tpr_at_0.1pct_fpr"
_ENDS = {
    "auc": ["auc_low", "auc_high"],
    "tpr_at_1pct_fpr": ["tpr_low_1pct", "tpr_high_1pct"],
    _AT_THE_LOWEST_RATE: ["tpr_low_0.1pct", "tpr_high_0.1pct"],
}


@dataclass(frozen=True, eq=False)
class SeedFigures:
    """Their means are the figures of the row's verdict."""

    accuracy: BySeed
    utility: BySeed
    auc: BySeed
    tpr: BySeed
    tpr_at_the_lowest_rate: BySeed

    @staticmethod
    @cached(WeakKeyDictionary(), key=lambda _, verdict: verdict)  # every form of a table asks again
    def of(dataset: DatasetResults, verdict: Verdict) -> "SeedFigures":
        cells = dataset.cells(verdict.defense)
        highest = highest_auc(verdict.evidence.values())
        strongest = verdict.strongest
        return SeedFigures(
            _by_seed(cells.sort_values("non_members", ascending=False), "test_accuracy"),
            _by_seed(cells, verdict.utility.column),
            mirrored_auc(dataset.cells(verdict.defense, highest.attack if highest else "")),
            _by_seed(
                dataset.cells(verdict.defense, strongest.attack if strongest else ""), "tpr_at_1pct_fpr"
            ),
            _by_seed(best_at_the_lowest_rate(dataset, verdict), _AT_THE_LOWEST_RATE),
        )


def best_at_the_lowest_rate(dataset: DatasetResults, verdict: Verdict) -> pd.DataFrame:
    """The cells of the attack that finds the most at 0.1% FPR. None where the records are too few."""
    by_attack = [dataset.cells(verdict.defense, attack) for attack in verdict.evidence]
    complete = [cells for cells in by_attack if cells[_AT_THE_LOWEST_RATE].notna().all()]
    return max(complete, key=lambda cells: cells[_AT_THE_LOWEST_RATE].mean(), default=dataset.results[:0])


def tpr_at_the_lowest_rate(dataset: DatasetResults, verdict: Verdict) -> Interval:
    cells = best_at_the_lowest_rate(dataset, verdict)
    if cells.empty:
        return Interval()
    low, high = _ENDS[_AT_THE_LOWEST_RATE]
    return over_seeds(cells, _AT_THE_LOWEST_RATE, low, high, dataset.sides_are_given)


def mirrored_auc(cells: pd.DataFrame) -> BySeed:
    """One attack's, read the way up that puts its mean above a half."""
    auc = _by_seed(cells, "auc")
    if auc["value"].mean() < 0.5:
        return auc.assign(value=1 - auc["value"], low=1 - auc["high"], high=1 - auc["low"])
    return auc


def spread(figure: BySeed) -> float:
    """The standard deviation over seeds. NaN with one seed."""
    return float(figure["value"].std())


def _by_seed(cells: pd.DataFrame, column: str) -> BySeed:
    figures = cells.dropna(subset=column).drop_duplicates("seed").set_index("seed").sort_index()
    figures = figures.reindex(columns=[column, *_ENDS.get(column, ["low", "high"]), "members", "non_members"])
    return figures.astype(float).set_axis(["value", "low", "high", "members", "non_members"], axis=1)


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
    is_of_panels: bool = False
    """Whether its standard error already allows for training, and for how few models show that."""

    @property
    def _degrees(self) -> float:
        return math.inf if self.is_of_panels else self.seeds - 1

    @property
    def value(self) -> float:
        return self.first - self.second

    @property
    def half_width(self) -> float:
        """Of its own 95% interval, which allows for no other comparison."""
        return float(stdtrit(self._degrees or math.inf, 1 - metrics.LEVEL / 2)) * self.standard_error

    @property
    def uncorrected_p(self) -> float:
        if not self._degrees or math.isnan(self.standard_error):
            return math.nan
        if self.value == 0:
            return 1
        return 2 * float(stdtr(self._degrees, -abs(self.value) / max(self.standard_error, 1e-12)))

    @property
    def is_significant(self) -> bool:
        return self.corrected_p < metrics.LEVEL


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    tested: list[Difference]
    """In accuracy, in each one's highest AUC, and in the TPRs of each one's strongest attacks."""
    by_attack: list[Difference]
    """In AUC. These only describe, since testing them all would leave the others little power."""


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
        verdicts = [dataset.decide(verdict.defense, in_common) for verdict in verdicts]
    one, other = (SeedFigures.of(dataset, verdict) for verdict in verdicts)
    if dataset.experiment.panel:
        yield from _of_accuracies_in_panels(dataset, first, second)
    else:
        yield from _of_shares(ACCURACY, one.accuracy, other.accuracy, "non_members")
    first_attack, second_attack = (highest_auc(verdict.evidence.values()) for verdict in verdicts)
    if first_attack and second_attack:
        yield from _of_aucs(
            dataset, TOP_AUC, _Cell(first, first_attack.attack), _Cell(second, second_attack.attack)
        )
    tprs = {
        TPR: [one.tpr, other.tpr],
        TPR_AT_THE_LOWEST_RATE: [one.tpr_at_the_lowest_rate, other.tpr_at_the_lowest_rate],
    }
    for figure, (of_the_first, of_the_second) in tprs.items():
        if dataset.experiment.panel:
            yield from _of_panels(figure, of_the_first, of_the_second)
        else:
            yield from _of_shares(figure, of_the_first, of_the_second, "members")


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
    if dataset.experiment.panel:
        yield from _of_panels(figure, one, other)
        return
    both = one.merge(other, on="seed", suffixes=("", "_second"))
    if both.empty:
        return
    errors = [_error_between_seeds(both), _error_from_records(dataset, first, second)]
    error = max((each for each in errors if not math.isnan(each)), default=math.nan)
    yield Difference(figure, both["value"].mean(), both["value_second"].mean(), len(both), error)


def _of_panels(figure: str, first: BySeed, second: BySeed) -> Iterator[Difference]:
    """From the ends of the two intervals that face each other. Shared records could only make it surer."""
    both = first.merge(second, on="seed", suffixes=("", "_second"))
    if both.empty:
        return
    first_end, second_end = (
        ("low", "high") if both["value"].mean() > both["value_second"].mean() else ("high", "low")
    )
    reaches = [both["value"] - both[first_end], both["value_second"] - both[f"{second_end}_second"]]
    yield _between_panels(figure, both, float(np.linalg.norm(reaches)) / NORMAL_QUANTILE / len(both))


def _of_accuracies_in_panels(dataset: JudgedDataset, first: str, second: str) -> Iterator[Difference]:
    """Paired by record, since most of a model's errors are on the records that are hard for any model."""
    one, other = (
        dataset.cells(defense).dropna(subset="test_accuracy").drop_duplicates("seed")
        for defense in (first, second)
    )
    both = one.merge(other, on="seed", suffixes=("", "_second"))
    if both.empty:
        return
    both = both.assign(value=both["test_accuracy"], value_second=both["test_accuracy_second"])
    # Canaries take the accuracy of their ordinary records.
    ordinary = next(
        each
        for each in DatasetResults.all_of(dataset.run)
        if each.name == (dataset.experiment.canaries_beside or dataset.name)
    )
    records = ordinary.risks(first).merge(ordinary.risks(second), on=["seed", "record"])
    of_records = float((records["accuracy_x"] - records["accuracy_y"]).std()) / math.sqrt(
        max(1, len(records))
    )
    rounds = (dataset.experiment.panel or 0) // HALVES.count
    spreads = both[["accuracy_spread", "accuracy_spread_second"]].to_numpy(float)
    of_training = float(np.linalg.norm(spreads)) / len(both) / math.sqrt(rounds)
    of_training *= stdtrit(len(both) * (rounds - 1), 1 - metrics.LEVEL / 2) / NORMAL_QUANTILE
    yield _between_panels(ACCURACY, both, math.hypot(of_records, of_training))


def _between_panels(figure: str, both: BySeed, error: float) -> Difference:
    if len(both) > 1:  # each seed also draws the rows that all its models train on
        error = max(error, _error_between_seeds(both))
    return Difference(
        figure, both["value"].mean(), both["value_second"].mean(), len(both), error, is_of_panels=True
    )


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
        float(np.linalg.norm(half_widths)) / len(half_widths) / NORMAL_QUANTILE if half_widths else math.nan
    )
