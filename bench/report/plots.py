"""A run's plots: utility against leakage, ROC curves, and on request those of MIAShield's paper."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench import metrics
from bench.report import notes
from bench.report.curves import LEAST_RATE, curve
from bench.report.layout import printable
from bench.report.limit_plot import candidates_of_a_repair
from bench.report.presentation import presentation_of
from bench.report.repairs import repairs_in
from bench.report.trade_off import colour, curves_of, trade_off
from bench.report.wording import capitalised, metric_name
from bench.results.dataset import DatasetResults, mean_of
from bench.results.manifest import AttackEntry, PluginEntry
from bench.verdicts import JudgedDataset
from bench.verdicts.evidence import highest_auc

_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_STYLE["pdf.fonttype"] = 42  # publishers refuse Type 3, the default
_CHANCE = "(grey: roughly chance; dashed: on a subset)"
_MARKERS = "osD^vP*X<>ph"
_NAMES = {
    "auc": "attack AUC",
    "advantage": "attack advantage",
    "test_accuracy": "test accuracy",
    "generalization_gap": "member accuracy less test accuracy",
    "shard_accuracy": "accuracy of one shard model",
    "oracle_accuracy": "oracle accuracy",
    "oracle_false_exclusion": "non-members falsely excluded",
    "changed_oracle_accuracy": "oracle accuracy on changed queries",
    "changed_member_accuracy": "member accuracy on changed queries",
    "changed_test_accuracy": "non-member accuracy on changed queries",
}
_ATTACK_SWEEP = [
    "auc",
    "advantage",
    "changed_oracle_accuracy",
    "changed_member_accuracy",
    "changed_test_accuracy",
]
_DEFENSE_SWEEP = [
    "auc",
    "advantage",
    "test_accuracy",
    "shard_accuracy",
    "oracle_accuracy",
    "oracle_false_exclusion",
]

Lines = dict[str, list[tuple[float, pd.DataFrame]]]
"""For each line of a sweep, its points: a value of the grid and the cells there."""


@dataclass(frozen=True)
class Plot:
    name: str
    """For its files. It holds no user's text."""
    title: str
    figure: Figure
    narrow: Figure | None = None
    """The same for a phone, if the report opens with it."""


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def image(figure: Figure, kind: str) -> bytes:
    with _styled():
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=110 if figure.get_figwidth() > 9 else 200)
    figure.set_layout_engine("none")  # the layout is slow, and holds for the next format too
    return buffer.getvalue()


def plots_of_repairs(dataset: JudgedDataset, number: int) -> list[Plot]:
    with _styled():
        return [
            Plot(
                f"{number}-repair-{place}",
                "The search for a repair",
                candidates_of_a_repair(repair, 8),
                candidates_of_a_repair(repair, 3.6),
            )
            for place, repair in enumerate(repairs_in(dataset), 1)
        ]


def plots(dataset: JudgedDataset, number: int) -> list[Plot]:
    found = plots_of_repairs(dataset, number)
    with _styled():
        curves = curves_of(dataset)
        if len(curves) >= (1 if presentation_of(dataset).compares_rows else 2):
            utility = next(iter(dataset.verdicts.values())).utility
            wide, narrow = (trade_off(dataset, curves, width) for width in (8, 3.6))
            title = f"{capitalised(metric_name(utility))} against leakage"
            found.append(Plot(f"{number}-trade-off", title, wide, narrow))
        if dataset.has("auc"):
            of_the_paper = (
                [*_against_auc(dataset), *_sweeps(dataset)] if dataset.experiment.paper_plots else []
            )
            for plot in [*_roc_curves(dataset), *of_the_paper]:
                plot.figure.suptitle(
                    f"{printable(plot.title)}\n{printable(presentation_of(dataset).caption())}", fontsize=9
                )
                found.append(replace(plot, name=f"{number}-{plot.name}"))
    return found


def _canvas(panels: int, legend: dict[str, Line2D]) -> tuple[Figure, list[Axes]]:
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(11, max(3.2 * rows + 1, 0.2 * len(legend) + 1.4)), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
    names = [textwrap.fill(printable(name), 40) for name in legend]
    figure.legend(list(legend.values()), names, loc="outside right center", frameon=False)
    return figure, axes


def _shade_chance(axes: Axes, dataset: DatasetResults, *, across: bool) -> None:
    sizes = dataset.results["members"].dropna().astype(int).unique()
    seeds = len(dataset.experiment.seeds)
    band, *wider = sorted(metrics.chance_auc(each, len(dataset.attacks), seeds) for each in sizes)
    (axes.axhspan if across else axes.axvspan)(0.5 - band, 0.5 + band, color="0.92", zorder=0)
    for side, subset_band in itertools.product((-1, 1), wider):
        (axes.axhline if across else axes.axvline)(0.5 + side * subset_band, color="0.7", ls="--", lw=0.7)


def _against_auc(dataset: DatasetResults) -> Iterator[Plot]:
    defenses = dataset.defenses
    attacks = dataset.experiment.attacks
    markers = dict(zip(dict.fromkeys(attack.series for attack in attacks), itertools.cycle(_MARKERS)))
    legend = {name: Line2D([], [], color=colour(index), lw=6) for index, name in enumerate(defenses)}
    legend |= {f"{name} ": Line2D([], [], color="0.3", marker=mark, ls="") for name, mark in markers.items()}
    families: dict[str, list[AttackEntry]] = {}
    for attack in attacks:
        seen = "probabilities" if notes.reads_scores(attack) else "labels only"
        families.setdefault("weights" if "weights" in attack.needs else seen, []).append(attack)
    cells = {
        (defense, attack.label): dataset.cells(defense, attack.label)
        for defense in defenses
        for attack in attacks
    }
    aucs = {key: mean_of(cell, "auc") for key, cell in cells.items()}

    for column in ("test_accuracy", "advantage", "generalization_gap"):
        figure, panels = _canvas(len(families), legend)
        for axes, (family, members) in zip(panels, families.items(), strict=True):
            for (index, defense), attack in itertools.product(enumerate(defenses), members):
                key = (defense, attack.label)
                style = {"color": colour(index), "marker": markers[attack.series], "alpha": 0.8}
                axes.plot(aucs[key], mean_of(cells[key], column), **style)
            _shade_chance(axes, dataset, across=False)
            axes.set(title=f"attacks on {family}", xlabel=f"attack AUC {_CHANCE}", ylabel=_NAMES[column])
        yield Plot(column.replace("_", "-"), f"{_NAMES[column]} against attack AUC", figure)


def _roc_curves(dataset: JudgedDataset) -> Iterator[Plot]:
    curves = {
        f"{defense}, by {best.attack}": points
        for defense, verdict in dataset.verdicts.items()
        if (best := verdict.strongest) and (points := curve(dataset, defense, best.attack))
    }
    if not curves:
        return
    legend = {name: Line2D([], [], color=colour(index)) for index, name in enumerate(curves)}
    figure, (axes,) = _canvas(1, legend | {"guessing": Line2D([], [], color="0.5", ls=":")})
    axes.plot([LEAST_RATE, 1], [LEAST_RATE, 1], color="0.5", ls=":")
    for index, points in enumerate(curves.values()):
        axes.plot(*points, color=colour(index), lw=1.2)
    axes.set(xlabel="non-members wrongly flagged (FPR)", ylabel="members found (TPR)")
    axes.set(xscale="log", yscale="log", xlim=(LEAST_RATE, 1), ylim=(LEAST_RATE, 1.1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value * 100:g}%")
        axis.set_minor_formatter("")
    yield Plot("roc", f"ROC curve of each {presentation_of(dataset).row_heading}'s strongest attack", figure)


class _Grid(NamedTuple):
    name: str
    axis: str
    """The last of its axes that is numeric."""
    entries: list[PluginEntry]


def _numeric_grids(entries: Sequence[PluginEntry]) -> Iterator[_Grid]:
    for name in dict.fromkeys(entry.series for entry in entries):
        group = [entry for entry in entries if entry.series == name]
        for axis in reversed(group[0].point):
            values = [entry.point.get(axis) for entry in group]
            if all(type(value) in (int, float) for value in values) and len(set(values)) > 1:
                yield _Grid(name, axis, group)
                break


def _line_name(name: str, entry: PluginEntry, axis: str) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in entry.point.items() if key != axis)])


def _sweeps(dataset: JudgedDataset) -> Iterator[Plot]:
    for number, (name, axis, group) in enumerate(_numeric_grids(dataset.experiment.attacks), 1):
        lines: Lines = {}
        for defense, entry in itertools.product(dataset.defenses, group):
            point = (entry.point[axis], dataset.cells(defense, entry.label))
            lines.setdefault(_line_name(defense, entry, axis), []).append(point)
        yield Plot(
            f"attack-sweep-{number}", f"{name}, by {axis}", _sweep(dataset, axis, lines, _ATTACK_SWEEP)
        )
    for number, (name, axis, group) in enumerate(_numeric_grids(dataset.experiment.defenses), 1):
        lines = {}
        for entry in group:
            best = highest_auc(dataset.on_shared_attacks[entry.label].evidence.values())
            point = (entry.point[axis], dataset.cells(entry.label, best.attack if best else ""))
            lines.setdefault(_line_name(name, entry, axis), []).append(point)
        title = f"{name}, by {axis}, under the attack with the highest AUC"
        yield Plot(f"defense-sweep-{number}", title, _sweep(dataset, axis, lines, _DEFENSE_SWEEP))


def _sweep(dataset: DatasetResults, axis: str, lines: Lines, columns: list[str]) -> Figure:
    every = [cells for points in lines.values() for _, cells in points]
    shown = [
        name for name in columns if name == "auc" or any(not math.isnan(mean_of(c, name)) for c in every)
    ]
    styles = [
        {"color": colour(index), "marker": _MARKERS[index % 12], "ms": 4} for index in range(len(lines))
    ]
    legend = {name: Line2D([], [], **style) for name, style in zip(lines, styles, strict=True)}
    figure, panels = _canvas(len(shown), legend)
    for axes, column in zip(panels, shown, strict=True):
        for points, style in zip(lines.values(), styles, strict=True):
            points = sorted(points, key=lambda point: point[0])
            axes.plot(
                [value for value, _ in points], [mean_of(cells, column) for _, cells in points], **style
            )
        y_label = f"{_NAMES[column]}\n{_CHANCE}" if column == "auc" else _NAMES[column]
        axes.set(xlabel=printable(axis), ylabel=y_label)
    _shade_chance(panels[0], dataset, across=True)
    return figure
