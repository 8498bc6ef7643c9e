"""What is merged: one dataset of one run, whose rows may have to take other names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bench.results.dataset import DatasetResults
from bench.results.manifest import DataDescription, ExperimentEntry
from bench.results.run import CELL, Run


@dataclass(frozen=True, eq=False)
class Part:
    source: str
    """The name of its run, for messages."""
    experiment: ExperimentEntry
    data: DataDescription
    results: pd.DataFrame
    scores: pd.DataFrame
    rows: pd.DataFrame
    risks: pd.DataFrame

    @property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.experiment.defenses]

    def scored_cells(self, defense: str) -> pd.DataFrame:
        return self.results[(self.results["defense"] == defense) & (self.results["status"] == "ok")]

    def on_dataset(self, name: str) -> "Part":
        return replace(
            self,
            experiment=self.experiment.model_copy(update={"name": name}),
            results=self.results.assign(dataset=name),
            scores=self.scores.assign(dataset=name),
            rows=self.rows.assign(dataset=name),
            risks=self.risks.assign(dataset=name),
        )

    def relabelled(self, label: str, taken: Sequence[str]) -> "Part":
        """With its run's name added to the label of one row, and a remark that says why."""
        run_name = self.source.replace("\\", "/").rstrip("/").rpartition("/")[2]
        new_label = f"{label} ({run_name})"
        while new_label in (*taken, *self.labels):
            new_label += "'"
        defenses = [
            entry.model_copy(update={"label": new_label}) if entry.label == label else entry
            for entry in self.experiment.defenses
        ]
        compare = [
            [new_label if name == label else name for name in pair] for pair in self.experiment.compare
        ]
        remark = f"{label} is in more than one run, with other figures, so it is also shown as {new_label}."
        changes = {"defenses": defenses, "compare": compare, "remarks": [*self.experiment.remarks, remark]}
        return replace(
            self,
            experiment=self.experiment.model_copy(update=changes),
            results=self.results.replace({"defense": {label: new_label}}),
            scores=self.scores.replace({"defense": {label: new_label}}),
            risks=self.risks.replace({"defense": {label: new_label}}),
        )


def parts_of(runs: Mapping[str, Run]) -> Iterator[Part]:
    for source, run in runs.items():
        for dataset in DatasetResults.all_of(run):
            tables = (run.scores, run.rows, run.risks)
            scores, rows, risks = (table[table["dataset"] == dataset.name] for table in tables)
            yield Part(source, dataset.experiment, dataset.data, dataset.results, scores, rows, risks)


def with_rows_kept_apart(parts: Sequence[Part]) -> list[Part]:
    """A row keeps a label that an earlier part has only if no figure is lost by joining the two."""
    kept: list[Part] = []
    for part in parts:
        for label in part.labels:
            if any(label in earlier.labels and _would_lose(earlier, part, label) for earlier in kept):
                part = part.relabelled(label, [name for earlier in kept for name in earlier.labels])
        kept.append(part)
    return kept


def _would_lose(earlier: Part, later: Part, label: str) -> bool:
    first = earlier.scored_cells(label)
    second = later.scored_cells(label)
    both = first.merge(second, on=CELL[1:])
    figures = [(both[f"{name}_x"], both[f"{name}_y"]) for name in ("auc", "advantage")]
    if not all(np.allclose(one, other, rtol=0, atol=1e-9) for one, other in figures):
        return True
    # No setting shows that two audits are of one model, so only a repeat of an audit is joined with it.
    is_a_repeat = len(first) == len(second) == len(both) and are_one_contest(earlier, later)
    return later.experiment.purpose == "audit" and not is_a_repeat


def are_one_contest(first: Part, second: Part) -> bool:
    """Whether two audits had the same records, checks and attacks, and so can share their tables."""
    return (
        first.data.model_dump(exclude={"has_cells"}) == second.data.model_dump(exclude={"has_cells"})
        and first.experiment.attacks == second.experiment.attacks
        and first.experiment.release == second.experiment.release
    )


def audits_by_contest(audits: Sequence[Part]) -> list[list[Part]]:
    """Audits of other records become datasets of their own, named after their models."""
    contests: list[list[Part]] = []
    for part in audits:
        same = next((contest for contest in contests if are_one_contest(contest[0], part)), None)
        if same is None:
            contests.append([part])
        else:
            same.append(part)
    names = [f"audit of {contest[0].labels[0]}" if len(contests) > 1 else "audit" for contest in contests]
    return [
        [part.on_dataset(name) for part in contest] for name, contest in zip(names, contests, strict=True)
    ]
