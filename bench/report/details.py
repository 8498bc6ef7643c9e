"""The tables behind the comparison: low rates, the most exposed groups, oracles, and a suite's `compare`."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bench import metrics
from bench.metrics.columns import GATE_FPR
from bench.metrics.intervals import Interval
from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.report.presentation import presentation_of
from bench.report.tables import attack_name, figures, shade, starred
from bench.report.wording import MISSING, figure, group_size, rate_with_interval
from bench.verdicts import LEAKS, JudgedDataset, Verdict
from bench.verdicts.comparisons import (
    ACCURACY,
    TPR,
    TPR_AT_THE_LOWEST_RATE,
    Comparison,
    Difference,
    best_at_the_lowest_rate,
    comparisons,
    tpr_at_the_lowest_rate,
)

_NOTE_ON_RATES = (
    "No guarantee of differential privacy can be stronger "
    "than the measured ε. That holds with 95% confidence over all the attacks; 0 proves nothing."
)
_ONE_SEED = (
    "One seed does not cover the noise of training, so no difference is tested or marked. An interval covers "
    "only the draw of records. A panel, or three seeds or more, give a test."
)
_CORRECTION = (
    f"Their p-values are corrected by Holm's method for all comparisons on this dataset, and {LEAK} marks "
    "one under 0.05. Intervals are not corrected."
)
_SEVERAL_SEEDS = "The first lines are tested by the spread between {seeds} seeds. " + _CORRECTION
_PANELS = "The first lines are tested by the spread between records and between models. " + _CORRECTION
_SMALLEST_P_SHOWN = 0.001


def low_rates(dataset: JudgedDataset) -> Iterator[Table]:
    if not dataset.has("auc"):
        return
    rows = [dataset.cells(defense) for defense in dataset.defenses]
    rows = [row[row["attack"].isin(dataset.shared_attacks)] for row in rows]
    scored = dataset.results[dataset.results["status"] == "ok"]
    verdicts = list(dataset.on_shared_attacks.values())
    columns = []
    below = []
    for name, fpr in metrics.FPR_LEVELS.items():
        group = f"Best at {fpr * 100:g}% FPR"
        if fpr == GATE_FPR:  # the verdict's own, so that this figure has one interval everywhere
            strongest = [verdict.strongest.attack if verdict.strongest else "" for verdict in verdicts]
            best = [row[row["attack"] == attack] for row, attack in zip(rows, strongest, strict=True)]
            tprs = [verdict.tpr for verdict in verdicts]
        else:
            best = [best_at_the_lowest_rate(dataset, verdict) for verdict in verdicts]
            tprs = [tpr_at_the_lowest_rate(dataset, verdict) for verdict in verdicts]
        if too_few := list(scored.loc[scored[f"tpr_at_{name}_fpr"].isna(), "attack"].unique()):
            which = "every attack" if len(too_few) == scored["attack"].nunique() else ", ".join(too_few)
            below.append(f"{group} leaves out {which}: too few non-members were scored to reach that rate.")
        columns += [
            Column(group, "attack", [attack_name(cells, row) for cells, row in zip(best, rows, strict=True)]),
            Column(group, "TPR", [figure(tpr.value, ".1%") for tpr in tprs]),
            Column(group, "95% interval", [_interval(tpr) for tpr in tprs]),
        ]
    columns += [
        Column("ε", "measured, at least", [_bound(verdict) for verdict in verdicts]),
        figures("ε", "claimed, at most", rows, "epsilon", ".3g"),
    ]
    below += [_NOTE_ON_RATES, *notes.coverage(dataset)]
    yield presentation_of(dataset).table("The most certain guesses", [*dataset.defenses], columns, below)


def _bound(verdict: Verdict) -> str:
    return f"{verdict.measured_epsilon:.2f}" if verdict.evidence else MISSING


def _interval(tpr: Interval) -> str:
    return f"{tpr.low:.1%}–{tpr.high:.1%}" if tpr.is_known else MISSING


def worst_groups(dataset: JudgedDataset) -> Iterator[Table]:
    worst = {name: group for name, verdict in dataset.verdicts.items() if (group := verdict.worst_group)}
    if not worst:
        return
    groups = list(worst.values())
    aucs = [group.auc.mirrored() for group in groups]
    leaking = [group.beats_chance and dataset.verdicts[name].kind == LEAKS for name, group in worst.items()]
    attack = "Its strongest attack"
    columns = [
        Column("Worst group", "name", [group.name for group in groups], is_left_aligned=True),
        Column("Worst group", "members + others", [group_size(group) for group in groups]),
        Column(attack, "name", [group.attack for group in groups], is_left_aligned=True),
        Column(
            attack,
            "AUC",
            [starred(auc.value, leaks) for auc, leaks in zip(aucs, leaking, strict=True)],
            [shade(auc.value) if leaks else 0 for auc, leaks in zip(aucs, leaking, strict=True)],
        ),
        Column(attack, "95% interval", [f"{auc.low:.3f}–{auc.high:.3f}" for auc in aucs]),
        Column(attack, "TPR at 1% FPR", [rate_with_interval(group.tpr) for group in groups]),
    ]
    below = [f"Some group is always the worst. Only one marked {LEAK} is beyond chance."]
    yield presentation_of(dataset).table("The most exposed groups", list(worst), columns, below)


class _Figure(NamedTuple):
    group: str
    heading: str
    column: str


_OF_AN_ORACLE = [
    _Figure("Oracle", "accuracy", "oracle_accuracy"),
    _Figure("Members", "right", "oracle_member_right"),
    _Figure("Members", "wrong", "oracle_member_wrong"),
    _Figure("Members", "missed", "oracle_member_missed"),
    _Figure("Non-members", "falsely excluded", "oracle_false_exclusion"),
]
_OF_THE_FIT = [
    _Figure("Calibration", "members right", "oracle_calibration_right"),
    _Figure("Shard", "model acc", "shard_accuracy"),
]
_ACCURACIES = [
    _Figure("Accuracy", "members", "member_accuracy"),
    _Figure("Accuracy", "others", "test_accuracy"),
]
_NOTE = (
    "A member is right if its own shard is excluded, and wrong if only others are. An oracle may "
    "have been fitted on the calibration members; no attack is scored on them."
)


def oracle_accuracy(dataset: JudgedDataset) -> Iterator[Table]:
    shown = [each for each in (*_OF_AN_ORACLE, *_OF_THE_FIT) if dataset.has(each.column)]
    names = [each.column for each in shown]
    defenses = [name for name in dataset.defenses if dataset.cells(name)[names].notna().any(axis=None)]
    if not defenses or dataset.experiment.canaries_beside:
        return
    rows = [dataset.cells(defense) for defense in defenses]
    columns = [figures(each.group, each.heading, rows, each.column) for each in shown]
    below = [_NOTE] if dataset.has("oracle_accuracy") else []
    below += notes.coverage(dataset)
    yield Table("Oracles and shards", presentation_of(dataset).caption(), defenses, columns, below)


def changed_queries(dataset: JudgedDataset) -> Iterator[Table]:
    if not dataset.has("changed_test_accuracy"):
        return
    for defense in dataset.defenses:
        measured = dataset.cells(defense).dropna(subset="changed_test_accuracy")
        by_attack = {str(attack): cells for attack, cells in measured.groupby("attack", sort=False)}
        if not by_attack:
            continue
        columns = [
            figures(each.group, each.heading, list(by_attack.values()), f"changed_{each.column}")
            for each in (*_ACCURACIES, *_OF_AN_ORACLE)
        ]
        title = f"{defense} on changed queries"
        yield Table(
            title,
            presentation_of(dataset).caption(),
            list(by_attack),
            columns,
            [*notes.coverage(dataset)],
            "attack",
        )


def paired_comparisons(dataset: JudgedDataset) -> Iterator[Table]:
    for comparison in comparisons(dataset):
        lines = [*comparison.tested, *comparison.by_attack]
        styles = [_style(line) for line in comparison.tested] + [".3f"] * len(comparison.by_attack)
        styled = list(zip(lines, styles, strict=True))
        columns = [
            Column("", "first", [format(line.first, style) for line, style in styled]),
            Column("", "second", [format(line.second, style) for line, style in styled]),
            Column("", "difference", [format(line.value, f"+z{style}") for line, style in styled]),
            Column("", "95% interval", [_difference_interval(line, style) for line, style in styled]),
            Column("", "corrected p", [_p_value(line) for line in lines]),
        ]
        names = [line.figure for line in comparison.tested]
        names += [f"AUC of {line.figure}" for line in comparison.by_attack]
        title = f"{comparison.first} against {comparison.second}"
        below = [_method(comparison), *notes.coverage(dataset)]
        yield Table(title, presentation_of(dataset).caption(), names, columns, below, "figure")


def _style(line: Difference) -> str:
    return ".1%" if line.figure in (ACCURACY, TPR, TPR_AT_THE_LOWEST_RATE) else ".3f"


def _method(comparison: Comparison) -> str:
    seeds = max(line.seeds for line in comparison.tested)
    if any(line.is_of_panels for line in comparison.tested):
        return _PANELS
    return _ONE_SEED if seeds == 1 else _SEVERAL_SEEDS.format(seeds=seeds)


def _difference_interval(line: Difference, style: str) -> str:
    if math.isnan(line.half_width):
        return MISSING
    return f"{line.value - line.half_width:+z{style}} to {line.value + line.half_width:+z{style}}"


def _p_value(line: Difference) -> str:
    if math.isnan(line.corrected_p):
        return MISSING
    text = f"{line.corrected_p:.3f}" if line.corrected_p >= _SMALLEST_P_SHOWN else f"<{_SMALLEST_P_SHOWN}"
    return f"{text}{LEAK if line.is_significant else ' '}"
