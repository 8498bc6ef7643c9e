"""The comparison, and the tables of oracles."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.results.section import Section, mean_of
from bench.verdicts import Judged, Verdict
from bench.verdicts.evidence import highest_auc

_NOTE_MARKS = "†‡§¶"
_ORACLE = [
    ("Oracle", "accuracy", "oracle_accuracy"),
    ("Members", "right", "oracle_member_right"),
    ("Members", "wrong", "oracle_member_wrong"),
    ("Members", "missed", "oracle_member_missed"),
    ("Non-members", "falsely excluded", "oracle_false_exclusion"),
]


def comparison(section: Judged, *, brief: bool = False) -> Iterator[Table]:
    """A `brief` one leaves to the summary and the other tables all but each attack's AUC."""
    entries = [*section.experiment["defenses"], *section.experiment["attacks"]]
    remarks = dict.fromkeys(entry["note"] for entry in entries if entry["note"])
    marks = {note: _NOTE_MARKS[index % 4] * (index // 4 + 1) for index, note in enumerate(remarks)}

    def marked(kind: str) -> list[str]:
        return [entry["label"] + marks.get(entry["note"], "") for entry in section.experiment[kind]]

    columns = [] if brief else _costs(section)
    if section.shows_frontier:
        columns += _frontier(section, [section.cells(defense) for defense in section.labels("defenses")])
    for heading, attack in zip(marked("attacks"), section.labels("attacks"), strict=True):
        cells, shades = zip(
            *(_auc(section, verdict, attack) for verdict in section.verdicts.values()), strict=True
        )
        group = "With the weights" if attack in section.weight_attacks else "AUC of each attack"
        columns.append(Column(group, heading, list(cells), list(shades)))
    columns.sort(key=lambda column: column.group == "With the weights")
    legend = (
        f"AUC 0.5 is guessing. {LEAK} beats chance, either way up: in AUC, where surest or within a group."
    )
    more = () if brief else (notes.chance, notes.frontier, notes.coverage, notes.references, notes.settings)
    sources = (
        notes.merging,
        notes.missing_files,
        *more,
        notes.left_out,
        notes.outside_data,
        notes.epsilon_of_one_row,
        notes.tuning,
        notes.of_defenses,
        notes.gaps,
    )
    below = [legend, *filter(None, ["; ".join(f"{mark} {note}" for note, mark in marks.items())])]
    below += [note for source in sources for note in source(section)]
    if not brief and len(section.experiment["seeds"]) > 1:
        below.append("± is the standard deviation over seeds.")
    yield Table(
        section.run.about["suite"]["title"], notes.caption(section), marked("defenses"), columns, below
    )


def _costs(section: Judged) -> list[Column]:
    verdicts = list(section.comparable.values())
    rows = [section.cells(verdict.defense) for verdict in verdicts]
    highest = [highest_auc(verdict.evidence.values()) for verdict in verdicts]
    winners = [
        row[row["attack"] == (best.attack if best else None)] for row, best in zip(rows, highest, strict=True)
    ]
    group = "Highest AUC, either way up"
    return [
        model_column(section, "Model"),
        figures("Accuracy", "test", rows, "test_accuracy"),
        *_spread("Accuracy", rows, "test_accuracy", ".1%", section),
        figures("Accuracy", "train − test", rows, "generalization_gap"),
        figures("Claim", "ε", rows, "epsilon", ".3g"),
        Column(
            group, "attack", [attack_name(winner, row) for winner, row in zip(winners, rows, strict=True)]
        ),
        Column(
            group,
            "AUC",
            [f"{best.auc.value:.3f}{LEAK if best.leaks else ' '}" if best else "–" for best in highest],
            [shade(best.auc.value) if best and best.leaks else 0 for best in highest],
        ),
        *_spread(group, winners, "auc", ".3f", section),
        figures(group, "adv", winners, "advantage", ".3f"),
    ]


def model_column(section: Section, group: str = "") -> Column:
    """Empty, and so dropped, while all rows have one model."""
    defenses = section.labels("defenses")
    differ = any(section.model_of(defense) != section.model_of(defenses[0]) for defense in defenses)
    return Column(
        group, "model", [section.model_name(defense) * differ for defense in defenses], is_text=True
    )


def shade(auc: float) -> float:
    """The faintest leak still shows."""
    return 0.12 + 0.88 * abs(2 * auc - 1)


def _frontier(section: Judged, rows: Sequence[pd.DataFrame]) -> list[Column]:
    front = section.front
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
            notes.caption(section),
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
                notes.caption(section),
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


def _auc(section: Judged, verdict: Verdict, attack: str) -> tuple[str, float]:
    cells = section.cells(verdict.defense, attack)
    for status in ("failed", "n/a"):
        if (cells["status"] == status).any():
            return status, 0
    if (evidence := section.evidence(verdict.defense).get(attack)) is None:
        return "–", 0
    auc = cells["auc"].mean()
    return (f"{auc:.3f}{LEAK}", shade(auc)) if evidence.leaks else (f"{auc:.3f} ", 0)
