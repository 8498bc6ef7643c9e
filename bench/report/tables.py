"""The comparison, and the tables of oracles."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from bench.report import notes
from bench.report.frontier import pareto_front, trade_offs
from bench.report.layout import Column, Table
from bench.report.section import Section, leaks, mean_of

LEAK = "*"
_NOTE_MARKS = "†‡§¶"
_ORACLE = [
    ("Oracle", "accuracy", "oracle_accuracy"),
    ("Members", "right", "oracle_member_right"),
    ("Members", "wrong", "oracle_member_wrong"),
    ("Members", "missed", "oracle_member_missed"),
    ("Non-members", "falsely excluded", "oracle_false_exclusion"),
]


def comparison(section: Section) -> Iterator[Table]:
    rows = [section.cells(defense) for defense in section.labels("defenses")]
    entries = [*section.experiment["defenses"], *section.experiment["attacks"]]
    remarks = dict.fromkeys(entry["note"] for entry in entries if entry["note"])
    marks = {note: _NOTE_MARKS[index % 4] * (index // 4 + 1) for index, note in enumerate(remarks)}

    def marked(kind: str) -> list[str]:
        return [entry["label"] + marks.get(entry["note"], "") for entry in section.experiment[kind]]

    winners = [section.strongest(defense) for defense in section.labels("defenses")]
    columns = [
        figures("Cost", "test acc", rows, "test_accuracy"),
        *_spread("Cost", rows, "test_accuracy", ".1%", section),
        figures("Cost", "gap", rows, "generalization_gap"),
        *([figures("Cost", "ε", rows, "epsilon", ".3g")] if section.has("epsilon") else []),
        Column(
            "Strongest",
            "attack",
            [attack_name(winner, row) for winner, row in zip(winners, rows, strict=True)],
        ),
        Column("Strongest", "AUC", [_auc(winner, section) for winner in winners]),
        *_spread("Strongest", winners, "auc", ".3f", section),
        figures("Strongest", "adv", winners, "advantage", ".3f"),
        *(_frontier(section, rows) if section.shows_frontier else []),
    ]
    for heading, attack in zip(marked("attacks"), section.labels("attacks"), strict=True):
        cells = [_auc(row[row["attack"] == attack], section) for row in rows]
        columns.append(Column("AUC of each attack", heading, cells))
    remarks_below = [
        " ".join([f"{LEAK} leaks: it is beyond chance.", *notes.chance(section)]),
        *(f"{mark} {note}" for note, mark in marks.items()),
        *(
            note
            for source in (notes.frontier, notes.coverage, notes.references, notes.settings, notes.gaps)
            for note in source(section)
        ),
    ]
    yield Table(
        section.run.about["suite"]["title"], section.caption, marked("defenses"), columns, remarks_below
    )


def _frontier(section: Section, rows: Sequence[pd.DataFrame]) -> list[Column]:
    front = pareto_front(trade_offs(section))
    return [
        Column("Pareto", "front", ["yes" if label in front else "" for label in section.labels("defenses")]),
        figures("Time", "to fit (s)", rows, "training_seconds", ",.0f"),
        figures("Time", "a query (µs)", rows, "prediction_microseconds", ",.0f"),
    ]


def oracles(section: Section) -> Iterator[Table]:
    wanted = [
        *_ORACLE,
        ("Calibration", "members right", "oracle_calibration_right"),
        ("Shard", "model acc", "shard_accuracy"),
    ]
    shown = [column for column in wanted if section.has(column[2])]
    rows = {
        defense: cells
        for defense in section.labels("defenses")
        if (cells := section.cells(defense))[[name for *_, name in shown]].notna().any(axis=None)
    }
    if rows and not section.experiment["on_canaries"]:
        columns = [figures(group, heading, list(rows.values()), name) for group, heading, name in shown]
        note = (
            "A member is right if its own shard is excluded, and wrong if only others are. An oracle may "
            "have been fitted on the calibration members; no attack is scored on them."
        )
        remarks = [*[note] * section.has("oracle_accuracy"), *notes.coverage(section)]
        yield Table(
            "Oracles and shards",
            section.caption,
            list(rows),
            columns,
            remarks,
        )


def changed_queries(section: Section) -> Iterator[Table]:
    wanted = [("Accuracy", "members", "member_accuracy"), ("Accuracy", "others", "test_accuracy"), *_ORACLE]
    for defense in section.labels("defenses") if section.has("changed_test_accuracy") else ():
        row = section.cells(defense).dropna(subset="changed_test_accuracy")
        rows = {str(attack): cells for attack, cells in row.groupby("attack", sort=False)}
        columns = [
            figures(group, heading, list(rows.values()), f"changed_{name}")
            for group, heading, name in wanted
            if not math.isnan(mean_of(row, f"changed_{name}"))
        ]
        if rows:
            yield Table(
                f"{defense} on changed queries",
                section.caption,
                list(rows),
                columns,
                list(notes.coverage(section)),
                "attack",
            )


def figures(group: str, heading: str, rows: Sequence[pd.DataFrame], name: str, style: str = ".1%") -> Column:
    means = (mean_of(cells, name) for cells in rows)
    return Column(group, heading, ["–" if math.isnan(mean) else format(mean, f"z{style}") for mean in means])


def _spread(
    group: str, rows: Sequence[pd.DataFrame], name: str, style: str, section: Section
) -> list[Column]:
    spreads = (cells.groupby("seed")[name].mean().std(skipna=False) for cells in rows)
    column = Column(group, "±", ["–" if pd.isna(spread) else format(spread, style) for spread in spreads])
    return [column] if len(section.experiment["seeds"]) > 1 else []


def attack_name(winner: pd.DataFrame, row: pd.DataFrame) -> str:
    name = str(winner["attack"].iloc[0]) if len(winner) else "–"
    return f"{name} (some failed)" if (row["status"] == "failed").any() else name


def _auc(cells: pd.DataFrame, section: Section) -> str:
    for status in ("failed", "n/a"):
        if (cells["status"] == status).any():
            return status
    if cells.empty:
        return "–"
    return f"{cells['auc'].mean():.3f}{LEAK if leaks(cells, section.attack_count) else ' '}"
