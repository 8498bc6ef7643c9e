"""The comparison of every defense under every attack, and the columns that other tables share."""

from collections.abc import Iterator, Sequence

import pandas as pd

from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.report.presentation import presentation_of
from bench.report.wording import MISSING, figure
from bench.results.dataset import DatasetResults, mean_of
from bench.results.manifest import PluginEntry
from bench.verdicts import JudgedDataset
from bench.verdicts.evidence import highest_auc

_NOTE_MARKS = "†‡§¶"
_LEGEND = f"AUC 0.5 is guessing. {LEAK} marks a significant leak, even one in a few records or in one group."
_FIRST_NOTES = (notes.remarks, notes.merging, notes.confirmation, notes.targets, notes.missing_files)
_DETAILED_NOTES = (notes.frontier, notes.coverage, notes.settings)
_LAST_NOTES = (
    notes.of_the_data,
    notes.outside_data,
    notes.data_dependent_epsilon,
    notes.tuning,
    notes.of_defenses,
    notes.of_attacks,
    notes.cells_without_figures,
)


def comparison(dataset: JudgedDataset, *, brief: bool = False) -> Iterator[Table]:
    """A `brief` one has only each attack's AUC, and leaves the rest to the verdicts."""
    entries: list[PluginEntry] = [*dataset.defenses.values(), *dataset.attacks.values()]
    footnotes = dict.fromkeys(entry.note for entry in entries if entry.note)
    marks = {note: _NOTE_MARKS[index % 4] * (index // 4 + 1) for index, note in enumerate(footnotes)}

    def marked(entry: PluginEntry) -> str:
        return entry.label + marks.get(entry.note, "")

    columns = [] if brief else _costs(dataset)
    if dataset.experiment.frontier:
        columns += _frontier(dataset)
    for attack in [*dataset.query_attacks, *dataset.weight_attacks]:
        columns.append(_attack_column(dataset, attack, marked(dataset.attacks[attack])))

    below = [_LEGEND]
    if marks:
        below.append("; ".join(f"{mark} {note}" for note, mark in marks.items()))
    presentation = presentation_of(dataset)
    sources = (
        *_FIRST_NOTES,
        *(() if brief else (*presentation.detailed_notes, *_DETAILED_NOTES)),
        *_LAST_NOTES,
    )
    below += [note for source in sources for note in source(dataset)]
    if not brief and len(dataset.experiment.seeds) > 1:
        below.append("± is the standard deviation over seeds.")
    rows = [marked(entry) for entry in dataset.defenses.values()]
    yield presentation.table(dataset.run.manifest.suite.title, rows, columns, below)


def _attack_column(dataset: JudgedDataset, attack: str, heading: str) -> Column:
    texts = []
    shades = []
    for defense in dataset.defenses:
        cells = dataset.cells(defense, attack)
        evidence = dataset.evidence(defense).get(attack)
        unscored = [status for status in ("failed", "n/a") if (cells["status"] == status).any()]
        if unscored or evidence is None:
            texts.append(unscored[0] if unscored else MISSING)
            shades.append(0.0)
        else:
            auc = cells["auc"].mean()
            texts.append(starred(auc, evidence.leaks))
            shades.append(shade(auc) if evidence.leaks else 0)
    group = "With the weights" if attack in dataset.weight_attacks else "AUC of each attack"
    return Column(group, heading, texts, shades)


def _costs(dataset: JudgedDataset) -> list[Column]:
    verdicts = list(dataset.on_shared_attacks.values())
    rows = [dataset.cells(verdict.defense) for verdict in verdicts]
    highest = [highest_auc(verdict.evidence.values()) for verdict in verdicts]
    winners = [
        row[row["attack"] == (best.attack if best else None)] for row, best in zip(rows, highest, strict=True)
    ]
    group = "Highest AUC"
    return [
        Column("Model", "model", model_names(dataset), is_left_aligned=True),
        figures("Accuracy", "test", rows, "test_accuracy"),
        _spread_over_seeds("Accuracy", rows, "test_accuracy", ".1%"),
        figures("Accuracy", "train − test", rows, "generalization_gap"),
        figures("Test", "ROC AUC", rows, "test_roc_auc", ".3f"),
        figures("Test", "log loss", rows, "test_log_loss", ".3g"),
        figures("Claim", "ε", rows, "epsilon", ".3g"),
        Column(
            group, "attack", [attack_name(winner, row) for winner, row in zip(winners, rows, strict=True)]
        ),
        Column(
            group,
            "AUC",
            [starred(best.auc.value, best.leaks) if best else MISSING for best in highest],
            [shade(best.auc.value) if best and best.leaks else 0 for best in highest],
        ),
        _spread_over_seeds(group, winners, "auc", ".3f"),
        figures(group, "advantage", winners, "advantage", ".3f"),
    ]


def _frontier(dataset: JudgedDataset) -> list[Column]:
    rows = [dataset.cells(defense) for defense in dataset.defenses]
    return [
        Column(
            "Pareto", "front", ["yes" if defense in dataset.front else "" for defense in dataset.defenses]
        ),
        figures("Time", "to fit (s)", rows, "training_seconds", ",.0f"),
        figures("Time", "a query (µs)", rows, "prediction_microseconds", ",.0f"),
    ]


def _spread_over_seeds(group: str, rows: Sequence[pd.DataFrame], name: str, style: str) -> Column:
    """With one seed it is empty, and so is dropped."""
    spreads = (cells.groupby("seed")[name].mean().astype(float).std(skipna=False) for cells in rows)
    return Column(group, "±", [figure(spread, style) for spread in spreads])


def model_names(dataset: DatasetResults) -> list[str]:
    """Each row's. They are empty, so that their column is dropped, while all rows have one model."""
    names = [dataset.model_name(defense) for defense in dataset.defenses]
    return [""] * len(names) if len(set(names)) == 1 else names


def starred(auc: float, leaks: bool) -> str:
    """A space stands for no star, to keep the digits in line."""
    return f"{auc:.3f}{LEAK if leaks else ' '}"


def shade(auc: float) -> float:
    """From 0 to 1. The faintest leak still shows."""
    return 0.12 + 0.88 * abs(2 * auc - 1)


def figures(group: str, heading: str, rows: Sequence[pd.DataFrame], name: str, style: str = ".1%") -> Column:
    """A column of the results, as the mean over each row's seeds."""
    return Column(group, heading, [figure(mean_of(cells, name), f"z{style}") for cells in rows])


def attack_name(winner: pd.DataFrame, row: pd.DataFrame) -> str:
    """Of the winning cells among a defense's."""
    name = str(winner["attack"].iloc[0]) if len(winner) else MISSING
    return f"{name} (some failed)" if (row["status"] == "failed").any() else name
