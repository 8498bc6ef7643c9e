"""The tables behind the comparison: low false-positive rates, ε, and the most exposed groups."""

import math
from collections.abc import Iterator

import pandas as pd

from bench import metrics
from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.report.presentation import presentation_of
from bench.report.tables import attack_name, figures, shade, starred
from bench.report.wording import MISSING, group_size, rate_with_interval
from bench.results.dataset import mean_of
from bench.verdicts import LEAKS, JudgedDataset, Verdict

_NOTE_ON_RATES = (
    "An interval is that of one attack on one seed's records. No guarantee of differential privacy can be "
    "stronger than the measured ε. That holds with 95% confidence over all the attacks; 0 proves nothing."
)


def low_rates(dataset: JudgedDataset) -> Iterator[Table]:
    if not dataset.has("auc"):
        return
    rows = [dataset.cells(defense) for defense in dataset.defenses]
    rows = [row[row["attack"].isin(dataset.shared_attacks)] for row in rows]
    scored = dataset.results[dataset.results["status"] == "ok"]
    columns = []
    below = []
    for name, fpr in metrics.FPR_LEVELS.items():
        group = f"Best at {fpr * 100:g}% FPR"
        best = [_best_by(row, f"tpr_at_{name}_fpr") for row in rows]
        if too_few := list(scored.loc[scored[f"tpr_at_{name}_fpr"].isna(), "attack"].unique()):
            which = "every attack" if len(too_few) == scored["attack"].nunique() else ", ".join(too_few)
            below.append(f"{group} leaves out {which}: too few non-members were scored to reach that rate.")
        columns += [
            Column(group, "attack", [attack_name(cells, row) for cells, row in zip(best, rows, strict=True)]),
            figures(group, "TPR", best, f"tpr_at_{name}_fpr"),
            Column(group, "95% interval", [_interval(cells, name) for cells in best]),
        ]
    columns += [
        Column(
            "ε", "measured, at least", [_bound(verdict) for verdict in dataset.on_shared_attacks.values()]
        ),
        figures("ε", "claimed, at most", rows, "epsilon", ".3g"),
    ]
    below += [_NOTE_ON_RATES, *notes.coverage(dataset)]
    yield presentation_of(dataset).table("The most certain guesses", [*dataset.defenses], columns, below)


def _best_by(row: pd.DataFrame, column: str) -> pd.DataFrame:
    """The cells of the attack with the highest mean figure."""
    complete = [cells for _, cells in row.groupby("attack", sort=False) if cells[column].notna().all()]
    return max(complete, key=lambda cells: cells[column].mean(), default=row[:0])


def _bound(verdict: Verdict) -> str:
    bounds = [each.epsilon_lower for each in verdict.evidence.values()]
    return f"{max(bounds):.2f}" if bounds else MISSING


def _interval(cells: pd.DataFrame, fpr_name: str) -> str:
    low = mean_of(cells, f"tpr_low_{fpr_name}")
    high = mean_of(cells, f"tpr_high_{fpr_name}")
    return MISSING if math.isnan(low) else f"{low:.1%}–{high:.1%}"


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
