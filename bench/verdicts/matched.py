"""The defenses at a matched leak: each by its best setting within the suite's `limit`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bench.results.manifest import DefenseEntry
from bench.verdicts.judged import JudgedDataset, JudgedRun
from bench.verdicts.ranking import can_be_recommended
from bench.verdicts.search import Screened, best_within
from bench.verdicts.verdict import LEAKS, SLIGHT, Verdict

Population = Literal["ordinary", "canaries"]


@dataclass(frozen=True, eq=False)
class Choice:
    entry: DefenseEntry
    dataset: JudgedDataset
    """Of several kinds of canary, the one in which it leaks most."""
    is_at_an_edge: bool
    """Of its grid, so that a setting beyond may be better."""

    @property
    def verdict(self) -> Verdict:
        return self.dataset.verdicts[self.entry.label]

    @property
    def setting(self) -> str:
        return self.entry.label.removeprefix(self.entry.series).strip()


@dataclass(frozen=True, eq=False)
class Ranking:
    dataset: JudgedDataset
    """That of the ordinary records."""
    records: Population
    limit: float
    choices: dict[str, Choice | None]
    """By defense, the best first. None where no setting is within the limit."""


def is_within(dataset: JudgedDataset, label: str, limit: float) -> bool:
    """A ranking holds the TPR itself to the limit, where the gate holds its upper end."""
    verdict = dataset.verdicts.get(label)
    if verdict is None or not can_be_recommended(verdict) or verdict.lacks_the_strongest_attacks:
        return False
    # The screening's attack may be stronger than any of the suite's own.
    screened = [each.tpr for each in dataset.experiment.screened if each.label == label and each.tpr]
    return verdict.tpr.value <= limit and all(tpr.low <= limit for tpr in screened)


def rankings_of(dataset: JudgedDataset) -> list[Ranking]:
    """Empty without a limit, and for canaries, which are ranked with their ordinary records."""
    limit = dataset.experiment.limit
    if limit is None or dataset.experiment.canaries_beside:
        return []
    every = JudgedRun(dataset.run, dataset.gathered).datasets
    canaries = [each for each in every if each.experiment.canaries_beside == dataset.name]
    rankings = [Ranking(dataset, "ordinary", limit, _choices([dataset], limit))]
    if canaries:
        rankings.append(Ranking(dataset, "canaries", limit, _choices(canaries, limit)))
    return rankings


def by_series(dataset: JudgedDataset) -> dict[str, list[DefenseEntry]]:
    """The rows that are the points of one curve."""
    entries: dict[str, list[DefenseEntry]] = {}
    for entry in dataset.defenses.values():
        entries.setdefault(entry.series or entry.label, []).append(entry)
    return entries


def _choices(populations: Sequence[JudgedDataset], limit: float) -> dict[str, Choice | None]:
    curves = by_series(populations[0])
    families = Counter(entries[0].family for entries in curves.values())
    choices = {}
    for series, entries in curves.items():
        family = entries[0].family
        choices[family if family and families[family] == 1 else series] = _best(entries, populations, limit)

    def merit(name: str) -> float:
        choice = choices[name]
        return choice.verdict.utility.merit if choice else -math.inf

    return {name: choices[name] for name in sorted(choices, key=merit, reverse=True)}


def _best(
    entries: Sequence[DefenseEntry], populations: Sequence[JudgedDataset], limit: float
) -> Choice | None:
    within = [
        Choice(
            entry,
            max(populations, key=lambda each: each.verdicts[entry.label].tpr.value),
            _is_at_an_edge(entry, populations[0]),
        )
        for entry in entries
        if all(is_within(each, entry.label, limit) for each in populations)
    ]
    return best_within(
        limit, {each: Screened(each.verdict.utility.merit, each.verdict.tpr.value) for each in within}
    )


def _is_at_an_edge(entry: DefenseEntry, dataset: JudgedDataset) -> bool:
    points = [each.point for each in dataset.experiment.screened if each.series == entry.series]
    for axis, value in entry.point.items():
        values = {point[axis] for point in points if type(point.get(axis)) in (int, float)}
        if len(values) > 1 and value in (min(values), max(values)):
            return True
    return False


def no_better_than_undefended(dataset: JudgedDataset) -> Iterator[str]:
    """Those whose intervals reach the undefended model's leak. Beside a slight one, all would."""
    verdicts = dataset.on_shared_attacks
    undefended = [verdicts[label] for label, entry in dataset.defenses.items() if entry.is_undefended]
    control = max(undefended, key=lambda each: each.auc, default=None)
    if control is None or control.kind != LEAKS or control.size == SLIGHT:
        return
    for label, entry in dataset.defenses.items():
        verdict = verdicts[label]
        is_comparable = verdict.evidence.keys() >= control.evidence.keys() and verdict.kind == LEAKS
        reaches_it = verdict.auc_high >= control.auc and verdict.tpr.high >= control.tpr.value
        if is_comparable and reaches_it and not entry.is_undefended:
            yield label


def grids_without_effect(dataset: JudgedDataset) -> Iterator[str]:
    """Those whose points all have the very same figures."""
    figures: dict[str, list[object]] = {}
    for each in dataset.experiment.screened:
        figures.setdefault(each.series, []).append([each.metric_value, each.tpr])
    for series, own in figures.items():
        if len(own) > 1 and own[0] != [None, None] and all(each == own[0] for each in own):
            yield series
