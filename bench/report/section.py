"""One dataset's part of a run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from bench import metrics
from bench.results.run import Run


@dataclass(frozen=True, eq=False)
class Section:
    run: Run
    experiment: dict[str, Any]
    _strongest: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def all_of(cls, run: Run) -> list["Section"]:
        return [cls(run, experiment) for experiment in run.about["suite"]["experiments"]]

    @property
    def dataset(self) -> str:
        return str(self.experiment["name"])

    @cached_property
    def results(self) -> pd.DataFrame:
        return self.run.results[self.run.results["dataset"] == self.dataset]

    @property
    def shows_frontier(self) -> bool:
        return bool(self.experiment.get("frontier"))

    def labels(self, kind: str) -> list[str]:
        return [entry["label"] for entry in self.experiment[kind]]

    def has(self, column: str) -> bool:
        return column in self.results and bool(self.results[column].notna().any())

    def cells(self, defense: str, attack: str | None = None) -> pd.DataFrame:
        row = self.results[self.results["defense"] == defense]
        return row if attack is None else row[row["attack"] == attack]

    @cached_property
    def attack_count(self) -> int:
        return applicable_attacks(self.results)

    def strongest(self, defense: str) -> pd.DataFrame:
        if defense not in self._strongest:
            self._strongest[defense] = strongest(self.cells(defense), self.attack_count)
        return self._strongest[defense]

    def scores(self, defense: str, attack: str) -> pd.DataFrame:
        rows = self._score_rows.get((self.dataset, defense, attack), [])
        return self.run.scores.take(rows)

    def guesses(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The first seed's scores, the way up that its low-rate figures read them."""
        cell = cells.iloc[0]
        scores = self.scores(cell["defense"], cell["attack"])
        scores = scores[scores["seed"] == int(cell["seed"])]
        return scores.assign(score=-scores["score"]) if cell["inverted"] else scores

    @cached_property
    def _score_rows(self) -> dict[Any, Any]:
        return self.run.scores.groupby(["dataset", "defense", "attack"]).indices

    def chance_auc(self, each: int) -> float:
        return metrics.chance_auc(each, self.attack_count, len(self.experiment["seeds"]))

    @property
    def caption(self) -> str:
        data, experiment = self.run.about["data"][self.dataset], self.experiment
        sizes, seeds = data["sizes"], experiment["seeds"]
        scored = f"{sizes['candidates']:,} + {sizes['candidates']:,} candidates"
        if experiment["split"]["evaluate"] == "validation":
            each = min(sizes["validation"], sizes["calibration"])
            scored = f"FOR TUNING: {each:,} + {each:,} validation rows"
        if canaries := experiment["canaries"]:
            kind = "mislabelled duplicates" if canaries["kind"] == "duplicate" else "mislabelled canaries"
            scored = (
                scored.replace("candidates", kind) if experiment["on_canaries"] else f"{scored} beside {kind}"
            )
        unusual = {
            "labels only": experiment["release"] == "labels",
            f"at most {experiment['budget']} queries a record": experiment["budget"],
            f"{data['repeats_dropped']:,} repeated rows dropped": data["repeats_dropped"],
        }
        return ", ".join(
            [
                f"{self.dataset}: profile {self.run.about['suite']['profile']}",
                experiment["model"]["use"],
                f"{sizes['train']:,} training rows",
                scored,
                f"seed {seeds[0]}"
                if len(seeds) == 1
                else f"mean of {len(seeds)} seeds (± is their standard deviation)",
                *(text for text, applies in unusual.items() if applies),
            ]
        )


def mean_of(cells: pd.DataFrame, column: str) -> float:
    """The mean over seeds, or NaN if a seed lacks the figure."""
    if column not in cells or cells.empty:
        return float("nan")
    return float(cells[column].astype(float).groupby(cells["seed"]).mean().mean(skipna=False))


def applicable_attacks(cells: pd.DataFrame) -> int:
    """How many tries chance gets. An attack that cannot run is none."""
    return max(1, cells.loc[cells["status"] != "n/a", "attack"].nunique())


def strongest(row: pd.DataFrame, attacks: int) -> pd.DataFrame:
    """The cells of the attack furthest from 0.5, either way. Chance on a small subset cannot hide a leak."""

    def strength(cells: pd.DataFrame) -> tuple[bool, float]:
        return leaks(cells, attacks), abs(cells["auc"].mean() - 0.5)

    return max(_complete(row, "auc"), key=strength, default=row[:0])


def leaks(cells: pd.DataFrame, attacks: int) -> bool:
    band = metrics.chance_auc(int(cells["members"].min()), attacks, len(cells))
    return abs(float(cells["auc"].mean()) - 0.5) > band


def best_by(row: pd.DataFrame, column: str) -> pd.DataFrame:
    """The cells of the attack with the highest mean figure."""
    return max(_complete(row, column), key=lambda cells: cells[column].mean(), default=row[:0])


def _complete(row: pd.DataFrame, column: str) -> list[pd.DataFrame]:
    return [cells for _, cells in row.groupby("attack", sort=False) if cells[column].notna().all()]
