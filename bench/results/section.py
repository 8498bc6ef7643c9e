"""One dataset's part of a run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import pandas as pd

from bench.api import Array
from bench.results.run import Run


@dataclass(frozen=True, eq=False)
class Section:
    run: Run
    experiment: dict[str, Any]

    @classmethod
    def all_of(cls, run: Run) -> list[Self]:
        return [cls(run, experiment) for experiment in run.about["suite"]["experiments"]]

    @property
    def dataset(self) -> str:
        return str(self.experiment["name"])

    @property
    def data(self) -> dict[str, Any]:
        """Its digest, shape and sizes, and what was checked of it."""
        return dict(self.run.about["data"][self.dataset])

    @property
    def profile(self) -> str:
        return str(self.experiment.get("profile", self.run.about["suite"]["profile"]))

    @cached_property
    def results(self) -> pd.DataFrame:
        return self.run.results[self.run.results["dataset"] == self.dataset]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """By seed and record."""
        rows = self.run.rows[self.run.rows["dataset"] == self.dataset]
        return rows.drop(columns="dataset").set_index(["seed", "record"]).dropna(axis=1, how="all")

    @property
    def shows_frontier(self) -> bool:
        return bool(self.experiment.get("frontier"))

    @property
    def sides_given(self) -> bool:
        """Whether members and non-members came as they are, and were not drawn at random."""
        return bool(self.experiment["split"]["boundary"] != "pooled")

    def labels(self, kind: str) -> list[str]:
        return [entry["label"] for entry in self.experiment[kind]]

    def entry(self, kind: str, label: str) -> dict[str, Any]:
        return next(dict(entry) for entry in self.experiment[kind] if entry["label"] == label)

    def model_of(self, defense: str) -> dict[str, Any]:
        return dict(self.entry("defenses", defense).get("model") or self.experiment["model"])

    def model_name(self, defense: str) -> str:
        entry = self.entry("defenses", defense)
        name = entry.get("model_name") or self.model_of(defense)["use"]
        return str(name + " (outside data)" * entry.get("outside_data", False))

    def seeds_of(self, defense: str) -> list[int]:
        return sorted(map(int, self.cells(defense)["seed"].unique()))

    @cached_property
    def weight_attacks(self) -> list[str]:
        """Those that read the weights: another threat model, which is judged apart."""
        return [entry["label"] for entry in self.experiment["attacks"] if "weights" in entry.get("needs", ())]

    @cached_property
    def query_attacks(self) -> list[str]:
        return [label for label in self.labels("attacks") if label not in self.weight_attacks]

    @cached_property
    def shared_attacks(self) -> list[str]:
        """Those that every defense met. In merged runs, some may have met more."""
        met = self.results.groupby("attack")["defense"].nunique()
        return [label for label in self.query_attacks if met.get(label) == len(self.labels("defenses"))]

    def has(self, column: str) -> bool:
        return column in self.results and bool(self.results[column].notna().any())

    def cells(self, defense: str, attack: str | None = None) -> pd.DataFrame:
        defenses, attacks = self._cell_names
        wanted: Array = (defenses == defense) & (attack is None or attacks == attack)
        return self.results[wanted]

    @cached_property
    def _cell_names(self) -> list[Array]:
        return [self.results[column].to_numpy(dtype=object) for column in ("defense", "attack")]

    def scores(self, defense: str, attack: str) -> pd.DataFrame:
        return self._scores.take(self._score_rows.get((self.dataset, defense, attack), []))

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.run.scores[["seed", "record", "member", "score"]]

    @cached_property
    def _score_rows(self) -> dict[Any, Any]:
        return self.run.scores.groupby(["dataset", "defense", "attack"]).indices


def mean_of(cells: pd.DataFrame, column: str) -> float:
    """The mean over seeds, or NaN if a seed lacks the figure."""
    if column not in cells or cells.empty:
        return float("nan")
    return float(cells[column].astype(float).groupby(cells["seed"]).mean().mean(skipna=False))
