"""The tables behind the comparison: low false-positive rates, ε, groups and paired differences."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bench import metrics
from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.report.tables import attack_name, figures, shade
from bench.results.section import Section, mean_of
from bench.verdicts import LEAKS, Judged, Verdict
from bench.verdicts.evidence import highest_auc


def low_rates(section: Judged) -> Iterator[Table]:
    defenses = section.labels("defenses")
    rows = [section.cells(defense) for defense in defenses]
    rows = [row[row["attack"].isin(section.shared_attacks)] for row in rows]
    columns, left_out = [], []
    scored = section.results[section.results["status"] == "ok"]
    for name, level in metrics.FPR_LEVELS.items():
        group, best = f"Best at {level * 100:g}% FPR", [best_by(row, f"tpr_at_{name}_fpr") for row in rows]
        if too_few := list(scored.loc[scored[f"tpr_at_{name}_fpr"].isna(), "attack"].unique()):
            which = "every attack" if len(too_few) == scored["attack"].nunique() else ", ".join(too_few)
            left_out.append(
                f"{group} leaves out {which}: too few non-members were scored to reach that rate."
            )
        columns += [
            Column(group, "attack", [attack_name(cells, row) for cells, row in zip(best, rows, strict=True)]),
            figures(group, "TPR", best, f"tpr_at_{name}_fpr"),
            _interval(group, best, f"tpr_low_{name}", f"tpr_high_{name}", ".1%"),
            figures(group, "FPR reached", best, f"fpr_reached_{name}", ".2%"),
        ]
    columns += [
        Column("ε", "measured, at least", [_bound(verdict) for verdict in section.comparable.values()]),
        figures("ε", "claimed, at most", rows, "epsilon", ".3g"),
    ]
    remarks = [
        *left_out,
        "An interval is that of one attack on one seed's records. The bound on ε holds with 95% confidence "
        "over all the attacks, and may rest on sure guesses of non-members too; 0 proves nothing. "
        "Ties are never split here, so a 0/1 attack often reaches no low rate.",
        *notes.coverage(section),
    ]
    if section.has("auc"):
        yield Table("The most certain guesses", notes.caption(section), defenses, columns, remarks)


def best_by(row: pd.DataFrame, column: str) -> pd.DataFrame:
    """The cells of the attack with the highest mean figure."""
    complete = [cells for _, cells in row.groupby("attack", sort=False) if cells[column].notna().all()]
    return max(complete, key=lambda cells: cells[column].mean(), default=row[:0])


def _bound(verdict: Verdict) -> str:
    bounds = [each.epsilon_lower for each in verdict.evidence.values()]
    return f"{max(bounds):.2f}" if bounds else "–"


def _interval(group: str, rows: list[pd.DataFrame], low: str, high: str, style: str) -> Column:
    ends = [(mean_of(cells, low), mean_of(cells, high)) for cells in rows]
    return Column(
        group, "95% interval", ["–" if math.isnan(a) else f"{a:{style}}–{b:{style}}" for a, b in ends]
    )


def paired(section: Judged) -> Iterator[Table]:
    for pair in section.experiment["compare"]:
        contests = {attack: (attack, attack) for attack in section.labels("attacks")}
        first, second = (highest_auc(section.comparable[defense].evidence.values()) for defense in pair)
        if first and second:
            contests["highest of each"] = first.attack, second.attack
        found = {name: _contest(section, pair, attacks) for name, attacks in contests.items()}
        lines = {name: cells for name, cells in found.items() if cells}
        headings = ["first", "second", "difference", "95% interval"]
        columns = [
            Column("Distance of AUC from 0.5", heading, [cells[index] for cells in lines.values()])
            for index, heading in enumerate(headings)
        ]
        remarks = [
            "On the records that both scored. The interval covers the draw of records, not of weights.",
            *notes.coverage(section),
        ]
        if lines:
            yield Table(
                f"{pair[0]} against {pair[1]}",
                notes.caption(section),
                list(lines),
                columns,
                remarks,
                "attack",
            )


def _contest(section: Section, defenses: list[str], attacks: tuple[str, str]) -> list[str] | None:
    first, second = (section.scores(*cell) for cell in zip(defenses, attacks, strict=True))
    seeds = [rows for _, rows in first.merge(second, on=["seed", "record", "member"]).groupby("seed")]
    if not seeds or len(seeds) < len(set.intersection(*(set(section.seeds_of(each)) for each in defenses))):
        return None
    arrays = [[rows[name].to_numpy() for name in ("score_x", "score_y", "member")] for rows in seeds]
    leaks = [np.mean([metrics.Roc.of(each[side], each[2]).auc for each in arrays]) - 0.5 for side in (0, 1)]
    a, b = (math.copysign(1, leak) for leak in leaks)  # an attack far below 0.5 is read upside down
    differences, halves = np.array(
        [metrics.paired_difference(a * x, b * y, member) for x, y, member in arrays]
    ).T
    middle, half = differences.mean(), np.linalg.norm(halves) / len(halves)
    return [
        *(f"{abs(leak):.3f}" for leak in leaks),
        f"{middle:+z.3f}",
        f"{middle - half:+z.3f} to {middle + half:+z.3f}",
    ]


def worst_groups(section: Judged) -> Iterator[Table]:
    found = {name: verdict.worst_group for name, verdict in section.verdicts.items() if verdict.worst_group}
    groups = list(found.values())
    aucs = [group.auc.mirrored() for group in groups]
    leaking = [group.beats_chance and section.verdicts[name].word == LEAKS for name, group in found.items()]
    columns = [
        Column("Worst group", "name", [group.name for group in groups], is_text=True),
        Column("Worst group", "records", [f"{group.members:,} + {group.non_members:,}" for group in groups]),
        Column("Its strongest attack", "name", [group.attack for group in groups], is_text=True),
        Column(
            "Its strongest attack",
            "AUC",
            [f"{auc.value:.3f}{LEAK if leaks else ' '}" for auc, leaks in zip(aucs, leaking, strict=True)],
            [shade(auc.value) * leaks for auc, leaks in zip(aucs, leaking, strict=True)],
        ),
        Column("Its strongest attack", "95% interval", [f"{auc.low:.3f}–{auc.high:.3f}" for auc in aucs]),
    ]
    if found:
        remarks = [f"Some group is always the worst. Only one marked {LEAK} is beyond chance."]
        yield Table("The most exposed groups", notes.caption(section), list(found), columns, remarks)
