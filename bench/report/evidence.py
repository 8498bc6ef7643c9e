"""The tables behind the comparison: low false-positive rates, ε, paired differences and exposed records."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bench import metrics
from bench.report import notes
from bench.report.layout import Column, Table
from bench.report.section import Section, best_by, mean_of
from bench.report.tables import attack_name, figures

_RECORDS_SHOWN = 5


def low_rates(section: Section) -> Iterator[Table]:
    defenses = section.labels("defenses")
    rows = [section.cells(defense) for defense in defenses]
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
        _interval("Strongest AUC", list(map(section.strongest, defenses)), "auc_low", "auc_high", ".3f"),
        figures("ε", "at least", [best_by(row, "epsilon_lower") for row in rows], "epsilon_lower", ".2f"),
        figures("ε", "claimed", rows, "epsilon", ".3g"),
    ]
    remarks = [
        *left_out,
        "An interval is that of one attack on one seed's records. The bound on ε holds with 95% confidence "
        "over all the attacks, and may rest on sure guesses of non-members too; 0 proves nothing.",
        *notes.coverage(section),
    ]
    if section.has("auc"):
        yield Table("The most certain guesses", section.caption, defenses, columns, remarks)


def _interval(group: str, rows: list[pd.DataFrame], low: str, high: str, style: str) -> Column:
    ends = [(mean_of(cells, low), mean_of(cells, high)) for cells in rows]
    return Column(
        group, "95% interval", ["–" if math.isnan(a) else f"{a:{style}}–{b:{style}}" for a, b in ends]
    )


def paired(section: Section) -> Iterator[Table]:
    for pair in section.experiment["compare"]:
        contests = {attack: (attack, attack) for attack in section.labels("attacks")}
        winners = [section.strongest(defense) for defense in pair]
        if all(map(len, winners)):
            contests["strongest of each"] = (winners[0]["attack"].iloc[0], winners[1]["attack"].iloc[0])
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
                f"{pair[0]} against {pair[1]}", section.caption, list(lines), columns, remarks, "attack"
            )


def _contest(section: Section, defenses: list[str], attacks: tuple[str, str]) -> list[str] | None:
    first, second = (section.scores(*cell) for cell in zip(defenses, attacks, strict=True))
    seeds = [rows for _, rows in first.merge(second, on=["seed", "record", "member"]).groupby("seed")]
    if len(seeds) < len(section.experiment["seeds"]):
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


def exposed(section: Section) -> Iterator[Table]:
    seed, lines = section.experiment["seeds"][0], {}
    for defense in section.labels("defenses"):
        best = best_by(section.cells(defense), "tpr_at_1pct_fpr")
        # By chance alone some member tops the list, so name none unless the attack beats chance here.
        if len(best) and mean_of(best, "tpr_low_1pct") > 0.01:
            scores, attack = section.guesses(best), attack_name(best, section.cells(defense))
            members = scores[scores["member"]].sort_values("score", ascending=False, kind="stable")
            certain = (members["score"] > scores.loc[~scores["member"], "score"].max()).sum()
            top = [*map(str, members["record"][:_RECORDS_SHOWN]), *["–"] * _RECORDS_SHOWN]
            lines[defense] = [attack, f"{certain:,} of {len(members):,}", *top[:_RECORDS_SHOWN]]
    headings = [
        ("Best at 1% FPR", "attack"),
        ("Best at 1% FPR", "members above every non-member"),
        *(("Highest-scoring members", str(rank + 1)) for rank in range(_RECORDS_SHOWN)),
    ]
    columns = [
        Column(*heading, [cells[index] for cells in lines.values()]) for index, heading in enumerate(headings)
    ]
    remarks = [f"Record numbers in the dataset, for seed {seed}.", *notes.coverage(section)]
    if lines:
        yield Table("The most exposed records", section.caption, list(lines), columns, remarks)
