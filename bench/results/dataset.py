"""One dataset's part of a run."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bench.results.manifest import AttackEntry, DataDescription, DefenseEntry, ExperimentEntry
from bench.results.run import Run


@dataclass(frozen=True, eq=False)
class DatasetResults:
    run: Run
    experiment: ExperimentEntry

    @classmethod
    def all_of(cls, run: Run) -> list[Self]:
        return [cls(run, experiment) for experiment in run.manifest.suite.experiments]

    @property
    def name(self) -> str:
        return self.experiment.name

    @property
    def data(self) -> DataDescription:
        return self.run.manifest.data[self.name]

    @property
    def sides_are_given(self) -> bool:
        """Whether members and non-members came as they are, and were not drawn at random."""
        return self.experiment.split.boundary != "pooled"

    @cached_property
    def defenses(self) -> dict[str, DefenseEntry]:
        return {entry.label: entry for entry in self.experiment.defenses}

    @cached_property
    def attacks(self) -> dict[str, AttackEntry]:
        return {entry.label: entry for entry in self.experiment.attacks}

    @cached_property
    def weight_attacks(self) -> list[str]:
        """Those that read the weights. That is another threat model, which is judged apart."""
        return [label for label, entry in self.attacks.items() if "weights" in entry.needs]

    @cached_property
    def query_attacks(self) -> list[str]:
        return [label for label in self.attacks if label not in self.weight_attacks]

    @cached_property
    def shared_attacks(self) -> list[str]:
        """Those that every defense met, and the suite's `confirm`. In merged runs, some rows met more."""
        defenses_met = self.results.groupby("attack")["defense"].nunique()
        return [
            label
            for label in self.query_attacks
            if defenses_met.get(label) == len(self.defenses) or self.attacks[label].confirms
        ]

    @cached_property
    def results(self) -> pd.DataFrame:
        return self.run.results[self.run.results["dataset"] == self.name]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The scored records' ids, labels and groups, indexed by seed and record."""
        rows = self.run.rows[self.run.rows["dataset"] == self.name]
        return rows.drop(columns="dataset").set_index(["seed", "record"]).dropna(axis=1, how="all")

    @cached_property
    def first_rows(self) -> pd.DataFrame:
        """`rows`, with one line for each record or person."""
        return self.rows[~self.rows.index.duplicated()]

    def model_name(self, defense: str) -> str:
        entry = self.defenses[defense]
        return f"{entry.model_name} (outside data)" if entry.outside_data else entry.model_name

    def seeds_of(self, defense: str) -> list[int]:
        return sorted(map(int, self.cells(defense)["seed"].unique()))

    def has(self, column: str) -> bool:
        """Whether any cell has this figure."""
        return column in self.results and bool(self.results[column].notna().any())

    def cells(self, defense: str, attack: str | None = None) -> pd.DataFrame:
        """A defense's rows of the results, under one attack or all."""
        if (defense, attack) not in self._cells_taken:
            if attack is None:
                positions = self._cells_by_defense.get(defense, [])
            else:
                positions = self._cells_by_attack.get((defense, attack), [])
            self._cells_taken[defense, attack] = self.results.take(positions)
        return self._cells_taken[defense, attack]

    def scored_only_some(self, defense: str, attack: str) -> bool:
        """Whether an audit's attack left records out, after a pilot or for its `subset`."""
        if self.experiment.purpose != "audit":
            return False
        entry = self.attacks[attack]
        most = entry.stopped_at or entry.plugin.get("subset") or math.inf
        is_bounded = most < max(self.data.sizes.candidates, self.data.sizes.non_members or 0)
        return is_bounded and bool(self._larger_sides[defense, attack] >= most)

    def scores(self, defense: str, attack: str) -> pd.DataFrame:
        """The `seed`, `record`, `member`, `score` and `target` of every seed. Empty if they were not kept."""
        return self._scores.take(self._scores_by_cell.get((self.name, defense, attack), []))

    def risks(self, defense: str) -> pd.DataFrame:
        """The `seed`, `record`, `risk` and `accuracy` of its members. Empty if it has none, or kept none."""
        risks = self.run.risks
        return risks[(risks["dataset"] == self.name) & (risks["defense"] == defense)]

    def scores_as_read(self, defense: str, attack: str) -> Iterator[pd.DataFrame]:
        """Each seed's scores, negated where the results say that low scores mean member."""
        is_inverted = self.cells(defense, attack).set_index("seed")["inverted"].to_dict()
        for seed, scores in self.scores(defense, attack).groupby("seed"):
            yield scores.assign(score=-scores["score"]) if is_inverted[seed] else scores

    @cached_property
    def _cells_taken(self) -> dict[tuple[str, str | None], pd.DataFrame]:
        """A report asks for the same cells thousands of times."""
        return {}

    @cached_property
    def _cells_by_defense(self) -> dict[Any, Any]:
        return self.results.groupby("defense").indices

    @cached_property
    def _cells_by_attack(self) -> dict[Any, Any]:
        return self.results.groupby(["defense", "attack"]).indices

    @cached_property
    def _larger_sides(self) -> dict[Any, float]:
        """By defense and attack."""
        sides = self.results.groupby(["defense", "attack"])[["members", "non_members"]].max()
        return sides.max(axis=1).to_dict()

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.run.scores[["seed", "record", "member", "score", "target"]]

    @cached_property
    def _scores_by_cell(self) -> dict[Any, Any]:
        return self.run.scores.groupby(["dataset", "defense", "attack"]).indices


def mean_of(cells: pd.DataFrame, column: str) -> float:
    """The mean over seeds, or NaN if a seed lacks the figure."""
    if column not in cells or cells.empty:
        return float("nan")
    values = cells[column].to_numpy(float, na_value=np.nan)
    seeds = cells["seed"].to_numpy()
    by_seed = [values[(seeds == seed) & ~np.isnan(values)].tolist() for seed in np.unique(seeds)]
    # This mean is exact. That of pandas differs between its versions, by enough to decide a tie in rounding.
    return float(statistics.mean(map(statistics.mean, by_seed))) if all(by_seed) else float("nan")
