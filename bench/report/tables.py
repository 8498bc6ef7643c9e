"""The comparison as text cells, for every format to lay out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bench import metrics
from bench.report.run import Run

LEAK = "*"
_NOTE_MARKS = "†‡§¶"


@dataclass
class Columns:
    """Columns that belong together, under one heading."""

    heading: str
    cells: dict[str, list[str]]


@dataclass
class Table:
    title: str
    caption: str
    rows: list[str]
    groups: list[Columns]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Section:
    """One dataset's part of a run."""

    run: Run
    experiment: dict[str, Any]

    @classmethod
    def all_of(cls, run: Run) -> list["Section"]:
        return [cls(run, experiment) for experiment in run.about["suite"]["experiments"]]

    @property
    def dataset(self) -> str:
        return str(self.experiment["dataset"]["label"])

    @property
    def results(self) -> pd.DataFrame:
        return self.run.results[self.run.results["dataset"] == self.dataset]

    def labels(self, kind: str) -> list[str]:
        return [entry["label"] for entry in self.experiment[kind]]

    def by_defense(self) -> list[pd.DataFrame]:
        results = self.results
        return [results[results["defense"] == label] for label in self.labels("defenses")]

    @property
    def caption(self) -> str:
        data, experiment = self.run.about["data"][self.dataset], self.experiment
        sizes, seeds = data["sizes"], experiment["seeds"]
        scored = f"{sizes['candidates']:,} + {sizes['candidates']:,} candidates"
        if experiment["split"]["evaluate"] == "validation":
            each = min(sizes["validation"], sizes["calibration"])
            scored = f"FOR TUNING: {each:,} + {each:,} validation rows"
        repeats = [f"{data['repeats_dropped']:,} repeated rows dropped"] if data["repeats_dropped"] else []
        return ", ".join(
            [
                f"{self.dataset}: profile {self.run.about['suite']['profile']}",
                experiment["model"]["use"],
                f"{sizes['train']:,} training rows",
                scored,
                f"seed {seeds[0]}" if len(seeds) == 1 else f"mean of {len(seeds)} seeds",
                *repeats,
            ]
        )


def tables(run: Run) -> list[Table]:
    return [comparison(section) for section in Section.all_of(run)]


def comparison(section: Section) -> Table:
    rows, attacks = section.by_defense(), section.labels("attacks")
    entries = [*section.experiment["defenses"], *section.experiment["attacks"]]
    remarks = list(dict.fromkeys(entry["note"] for entry in entries if entry["note"]))
    marks = {note: _NOTE_MARKS[index % 4] * (index // 4 + 1) for index, note in enumerate(remarks)}

    def marked(kind: str) -> list[str]:
        return [entry["label"] + marks.get(entry["note"], "") for entry in section.experiment[kind]]

    utility = {
        "test acc": [mean_of(row, "test_accuracy", ".1%") for row in rows],
        "gap": [mean_of(row, "generalization_gap", ".1%") for row in rows],
    }
    if section.results["epsilon"].notna().any():
        utility["ε"] = [mean_of(row, "epsilon", ".3g") for row in rows]
    winners = [strongest(row) for row in rows]
    worst = {
        "attack": [_name(winner, row) for winner, row in zip(winners, rows, strict=True)],
        "AUC": [_auc(winner, len(attacks)) for winner in winners],
        "adv": [mean_of(winner, "advantage", ".3f") for winner in winners],
    }
    each = {
        heading: [_auc(row[row["attack"] == attack], len(attacks)) for row in rows]
        for heading, attack in zip(marked("attacks"), attacks, strict=True)
    }
    return Table(
        section.run.about["suite"]["title"],
        section.caption,
        marked("defenses"),
        [Columns("Cost", utility), Columns("Strongest", worst), Columns("AUC of each attack", each)],
        [*_chance(section), *(f"{mark} {note}" for note, mark in marks.items()), *_notes(section)],
    )


def mean_of(cells: pd.DataFrame, column: str, style: str) -> str:
    """The mean over seeds. A mean that lacks a seed is not shown."""
    by_seed = cells.groupby("seed")[column].mean()
    return "–" if by_seed.empty or by_seed.isna().any() else format(by_seed.mean(), f"z{style}")


def strongest(row: pd.DataFrame) -> pd.DataFrame:
    """The cells of the attack furthest from 0.5: an AUC far below it is a leak too."""
    complete = [cells for _, cells in row.groupby("attack", sort=False) if (cells["status"] == "ok").all()]
    return max(complete, key=lambda cells: abs(cells["auc"].mean() - 0.5), default=row[:0])


def _name(winner: pd.DataFrame, row: pd.DataFrame) -> str:
    name = str(winner["attack"].iloc[0]) if len(winner) else "–"
    return f"{name} (some failed)" if (row["status"] == "failed").any() else name


def _auc(cells: pd.DataFrame, attacks: int) -> str:
    for status in ("failed", "n/a"):
        if (cells["status"] == status).any():
            return status
    if cells.empty:
        return "–"
    auc = cells["auc"].mean()
    leaks = abs(auc - 0.5) > metrics.chance_auc(int(cells["members"].min()), attacks, len(cells))
    return f"{auc:.3f}{LEAK if leaks else ' '}"


def _chance(section: Section) -> Iterator[str]:
    attacks, seeds = len(section.labels("attacks")), len(section.experiment["seeds"])
    for each in sorted(section.results["members"].dropna().unique(), reverse=True):
        yield (
            f"{LEAK} leaks. On {each:,} + {each:,} records, chance keeps {attacks} "
            f"{'attacks' if attacks > 1 else 'attack'} within AUC 0.5 ± "
            f"{metrics.chance_auc(each, attacks, seeds):.3f} "
            f"and advantage (adv) {metrics.chance_advantage(each, attacks):.3f}, 95% of the time."
        )


def _notes(section: Section) -> Iterator[str]:
    attacks, results = section.experiment["attacks"], section.results
    done = set(results.loc[results["status"] == "ok", "attack"])
    ran = [attack for attack in attacks if attack["label"] in done]
    kinds = {
        "score-based": any("probs" in attack["needs"] for attack in ran),
        "label-only": any("probs" not in attack["needs"] for attack in ran),
        "reference-model": any("references" in attack["needs"] for attack in ran),
        "adaptive": any(attack["adaptive"] for attack in ran),
    }
    if missing := [kind for kind, present in kinds.items() if not present]:
        yield f"Kinds of attack that did not run: {', '.join(missing)}. They may find more."
    if settings := [f"{attack['label']} {text}" for attack in attacks if (text := _settings(attack))]:
        yield f"Attack settings: {'; '.join(settings)}."
    for note, cells in results[results["notes"] != ""].groupby("notes", sort=False):
        yield f"{', '.join(cells['defense'].unique())}: {note}."
    for (status, reason), cells in results[results["status"] != "ok"].groupby(
        ["status", "reason"], sort=False
    ):
        hit = [", ".join(cells[kind].unique()) for kind in ("attack", "defense")]
        whole = [cells[kind].nunique() == results[kind].nunique() > 1 for kind in ("attack", "defense")]
        where = (
            " on ".join(names for names, every in zip(hit, whole, strict=True) if not every) or "every cell"
        )
        yield f"{status} ({where}): {reason}"


def _settings(attack: dict[str, Any]) -> str:
    hidden = {"use", *attack["point"]}
    return " ".join(
        f"{name}={value['use'] if isinstance(value, dict) and 'use' in value else value}"
        for name, value in attack["plugin"].items()
        if name not in hidden and value is not None
    )
