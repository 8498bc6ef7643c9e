"""The leaderboard's rows, from the published runs. Each track is one run, and so has one revision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import norm, t

from bench.metrics.intervals import Interval
from bench.results.dataset import mean_of
from bench.results.run import Run
from bench.verdicts import JudgedDataset, JudgedRun, Verdict
from bench.verdicts.matched import Choice, Population, by_series, rankings_of

CONTROLS = ("stop-early", "subsample", "clip-and-noise")
UNDEFENDED = "none"


def accuracy_interval(accuracy: float, records: int, spread: float, rounds: int) -> Interval:
    """At 95%, for the draw of the records and for the luck of training, which the rounds' `spread` shows."""
    of_the_records = norm.ppf(0.975) * math.sqrt(accuracy * (1 - accuracy) / records)
    of_training = t.ppf(0.975, rounds - 1) * spread / math.sqrt(rounds)
    reach = math.hypot(of_the_records, of_training)
    return Interval(accuracy, accuracy - reach, accuracy + reach)


@dataclass(frozen=True)
class Row:
    defense: str
    setting: str
    accuracy: Interval
    verdict: Verdict
    is_within: bool
    is_at_an_edge: bool = False
    next_accuracy: float | None = None
    """That of the next more accurate point of its grid, which is past the limit."""

    @property
    def at_best(self) -> float:
        """A finer grid might find a setting within the limit that is nearly as accurate as the next one."""
        reach = self.accuracy.high - self.accuracy.value
        return max(self.accuracy.value, self.next_accuracy or 0) + reach

    def is_better_than(self, other: "Row") -> bool:
        return self.is_within and self.accuracy.low > other.at_best


@dataclass(frozen=True, eq=False)
class Track:
    judged: JudgedRun

    @classmethod
    def read(cls, folder: Path) -> "Track":
        return cls(JudgedRun(Run.read(folder)))

    @property
    def dataset(self) -> JudgedDataset:
        return self.judged.datasets[0]

    @property
    def has_curves(self) -> bool:
        return bool(self.dataset.experiment.screened)

    @cached_property
    def ordinary(self) -> dict[str, Row]:
        return self._rows("ordinary", self.judged.datasets[:1])

    @cached_property
    def canaries(self) -> dict[str, Row]:
        return self._rows("canaries", self.judged.datasets[1:])

    def against_the_controls(self, rows: dict[str, Row], name: str) -> str:
        """It must beat them all, since a user may choose any. One that is past the limit counts as it is."""
        row = rows[name]
        if name in (UNDEFENDED, *CONTROLS) or not row.is_within:
            return ""
        if all(row.is_better_than(rows[control]) for control in CONTROLS):
            return "better"
        return (
            "worse"
            if any(rows[control].is_better_than(row) for control in CONTROLS)
            else "no clear difference"
        )

    def with_the_outcome(self, rows: dict[str, Row], outcome: str) -> list[str]:
        return [name for name in rows if self.against_the_controls(rows, name) == outcome]

    def _rows(self, records: Population, populations: Sequence[JudgedDataset]) -> dict[str, Row]:
        """Those within the limit come first, by accuracy. Any other is shown at its least measured leak."""
        (ranking,) = (each for each in rankings_of(self.dataset) if each.records == records)
        choices = [choice for choice in ranking.choices.values() if choice]
        within = [self._row(choice, is_within=True) for choice in choices]
        past = []
        for entries in by_series(self.dataset).values():
            if all(choice.entry not in entries for choice in choices):
                candidates = [
                    Choice(
                        entry, max(populations, key=lambda each: each.verdicts[entry.label].tpr.value), False
                    )
                    for entry in entries
                ]
                nearest = min(candidates, key=lambda choice: choice.verdict.tpr.value)
                past.append(self._row(nearest, is_within=False))
        past.sort(key=lambda row: row.verdict.tpr.value)
        return {row.defense: row for row in [*within, *past]}

    def _row(self, choice: Choice, *, is_within: bool) -> Row:
        cells = self.dataset.cells(choice.entry.label)
        sizes = self.dataset.data.sizes
        accuracy = accuracy_interval(
            mean_of(cells, "test_accuracy"),
            records=2 * sizes.candidates,  # half of the models lack each candidate
            spread=mean_of(cells, "accuracy_spread"),
            rounds=(self.dataset.experiment.panel or 0) // 2,
        )
        name = choice.entry.series or choice.entry.label
        return Row(
            name,
            choice.setting,
            accuracy,
            choice.verdict,
            is_within,
            choice.is_at_an_edge,
            self._next_accuracy(choice) if is_within else None,
        )

    def _next_accuracy(self, choice: Choice) -> float | None:
        """As the screening measured it."""
        curve = {
            each.label: each.metric_value or 0
            for each in self.dataset.experiment.screened
            if each.series == choice.entry.series
        }
        own = curve.get(choice.entry.label, math.inf)
        return min((accuracy for accuracy in curve.values() if accuracy > own), default=None)


def plot(tracks: dict[str, Track]) -> Figure:
    """`tracks` go by their headings."""
    names = [name for name in next(iter(tracks.values())).ordinary if name != UNDEFENDED]
    names.sort(key=lambda name: (name not in CONTROLS, name))
    figure = Figure(figsize=(11, 4.6), layout="constrained", dpi=110)
    panels = figure.subplots(1, len(tracks), sharey=True, squeeze=False)[0]
    for axes, (heading, track) in zip(panels, tracks.items(), strict=True):
        looks = {
            "ordinary records": (track.ordinary, -0.15, "#2166ac"),
            "canaries": (track.canaries, 0.15, "#d95f02"),
        }
        for label, (rows, offset, colour) in looks.items():
            shown = [rows[name] for name in names if rows[name].is_within]
            axes.errorbar(
                [row.accuracy.value for row in shown],
                [names.index(row.defense) + offset for row in shown],
                xerr=[row.accuracy.high - row.accuracy.value for row in shown],
                fmt="o",
                ms=4,
                color=colour,
                label=f"within 5% on {label}",
            )
        axes.axvline(
            track.ordinary[UNDEFENDED].accuracy.value, color="0.3", ls="--", lw=1, label="no defense"
        )
        axes.axhspan(-0.5, len(CONTROLS) - 0.5, color="0.94", zorder=0, label="controls")
        axes.set(title=heading, xlabel="accuracy", ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), names)
        axes.grid(axis="y", color="0.9")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
