"""A run's plots: each cost against AUC, ROC curves, and a sweep along every numeric grid."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench import metrics
from bench.report.frontier import pareto_front, trade_offs
from bench.report.layout import printable
from bench.report.section import Section, best_by, mean_of
from bench.results.run import Run

_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_CHANCE = "(grey: chance; dashed: on a subset)"
_MARKERS = "osD^vP*X<>ph"
_NAMES = {
    "auc": "attack AUC",
    "advantage": "attack advantage",
    "test_accuracy": "test accuracy",
    "generalization_gap": "generalization gap",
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

    def image(self, kind: str) -> bytes:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(buffer := io.BytesIO(), format=kind, dpi=110)
        self.figure.set_layout_engine("none")  # the layout is slow, and holds for the next format too
        return buffer.getvalue()


def plots(run: Run) -> list[Plot]:
    found = []
    with matplotlib.rc_context(_STYLE):
        for number, section in enumerate(Section.all_of(run), 1):
            if section.has("auc"):
                for name, title, figure in itertools.chain(
                    _frontier(section), _against_auc(section), _roc_curves(section), _sweeps(section)
                ):
                    figure.suptitle(f"{printable(title)}\n{printable(section.caption)}", fontsize=9)
                    found.append(Plot(f"{number}-{name}", f"{section.dataset}: {title}", figure))
    return found


def _colour(index: int) -> Any:
    return matplotlib.colormaps["tab20"](2 * (index % 10) + index // 10 % 2)


def _canvas(panels: int, legend: dict[str, Line2D]) -> tuple[Figure, list[Axes]]:
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    figure = Figure(figsize=(11, max(3.2 * rows + 1, 0.2 * len(legend) + 1.4)), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
    names = [textwrap.fill(printable(name), 40) for name in legend]
    figure.legend(list(legend.values()), names, loc="outside right center", frameon=False)
    return figure, axes


def _shade_chance(axes: Axes, section: Section, *, across: bool) -> None:
    band, *wider = sorted(map(section.chance_auc, section.results["members"].dropna().astype(int).unique()))
    (axes.axhspan if across else axes.axvspan)(0.5 - band, 0.5 + band, color="0.92", zorder=0)
    for side, subset_band in itertools.product((-1, 1), wider):
        (axes.axhline if across else axes.axvline)(0.5 + side * subset_band, color="0.7", ls="--", lw=0.7)


def _frontier(section: Section) -> Iterator[tuple[str, str, Figure]]:
    points = trade_offs(section)
    if not (section.shows_frontier and points):
        return
    families: dict[str, list[dict[str, Any]]] = {}
    for entry in section.experiment["defenses"]:
        families.setdefault(entry["series"], []).append(entry)
    styles: list[dict[str, Any]] = [
        {"color": _colour(index), "marker": _MARKERS[index % len(_MARKERS)], "lw": 0.6, "alpha": 0.8}
        for index in range(len(families))
    ]
    # Sizes tell the settings apart, since private defenses crowd too closely for labels.
    legend = {
        name + _settings(entries): Line2D([], [], **style)
        for (name, entries), style in zip(families.items(), styles, strict=True)
    }
    legend |= {"Pareto front ": Line2D([], [], color="0.2", lw=1)}
    figure, (axes,) = _canvas(1, legend)
    figure.set_figheight(max(6.5, figure.get_figheight()))
    front = sorted(points[label] for label in pareto_front(points))
    axes.step(*zip(*front, strict=True), where="post", color="0.2", lw=1)
    for entries, style in zip(families.values(), styles, strict=True):
        path = [points.get(entry["label"], (math.nan, math.nan)) for entry in entries]
        axes.plot(*zip(*path, strict=True), color=style["color"], lw=style["lw"])
        for place, point in enumerate(path, 1):
            axes.plot(*point, **style, ms=2 + 9 * place / (len(path) + 0.5))
    axes.set_title("A defense's markers grow in the order of its settings.", fontsize=8)
    _shade_chance(axes, section, across=False)
    axes.set(xlabel=f"strongest AUC, mirrored if below 0.5 {_CHANCE}", ylabel=_NAMES["test_accuracy"])
    axes.set_xlim(left=0.5)
    yield "frontier", "accuracy against the strongest attack", figure


def _settings(entries: list[dict[str, Any]]) -> str:
    values = ("/".join(map(str, entry["point"].values())) for entry in entries)
    return f": {'/'.join(entries[0]['point'])} {', '.join(values)}" if entries[0]["point"] else ""


def _against_auc(section: Section) -> Iterator[tuple[str, str, Figure]]:
    defenses, attacks = section.labels("defenses"), section.experiment["attacks"]
    markers = dict(zip(dict.fromkeys(attack["series"] for attack in attacks), itertools.cycle(_MARKERS)))
    legend = {name: Line2D([], [], color=_colour(index), lw=6) for index, name in enumerate(defenses)}
    legend |= {f"{name} ": Line2D([], [], color="0.3", marker=mark, ls="") for name, mark in markers.items()}
    families: dict[str, list[dict[str, Any]]] = {}
    for attack in attacks:
        families.setdefault("probabilities" if "probs" in attack["needs"] else "labels only", []).append(
            attack
        )
    cells = {
        (defense, attack["label"]): section.cells(defense, attack["label"])
        for defense in defenses
        for attack in attacks
    }
    aucs = {key: mean_of(cell, "auc") for key, cell in cells.items()}

    for column in ("test_accuracy", "advantage", "generalization_gap"):
        figure, panels = _canvas(len(families), legend)
        for axes, (family, members) in zip(panels, families.items(), strict=True):
            for (index, defense), attack in itertools.product(enumerate(defenses), members):
                key = (defense, attack["label"])
                style = {"color": _colour(index), "marker": markers[attack["series"]], "alpha": 0.8}
                axes.plot(aucs[key], mean_of(cells[key], column), **style)
            _shade_chance(axes, section, across=False)
            axes.set(title=f"attacks on {family}", xlabel=f"attack AUC {_CHANCE}", ylabel=_NAMES[column])
        yield column.replace("_", "-"), f"{_NAMES[column]} against attack AUC", figure


def _roc_curves(section: Section) -> Iterator[tuple[str, str, Figure]]:
    defenses, seed = section.labels("defenses"), section.experiment["seeds"][0]
    legend = {name: Line2D([], [], color=_colour(index)) for index, name in enumerate(defenses)}
    figure, panels = _canvas(2, legend | {"chance ": Line2D([], [], color="0.5", ls=":")})
    least = 0.5 / section.results["members"].max()
    choosers: dict[str, Callable[[str], pd.DataFrame]] = {
        "the strongest attack by AUC": section.strongest,
        "the best attack at 1% FPR": lambda defense: best_by(section.cells(defense), "tpr_at_1pct_fpr"),
    }
    for axes, (title, choose) in zip(panels, choosers.items(), strict=True):
        axes.plot([least, 1], [least, 1], color="0.5", ls=":")
        for index, defense in enumerate(defenses):
            if len(cells := choose(defense)):
                scores = section.guesses(cells)
                roc = metrics.Roc.of(scores["score"].to_numpy(), scores["member"].to_numpy())
                axes.plot(roc.fpr.clip(least), roc.tpr.clip(least), color=_colour(index), lw=1.2)
        axes.set(title=title, xlabel="false-positive rate (left edge: none)", ylabel="true-positive rate")
        axes.set(xscale="log", yscale="log", xlim=(least, 1), ylim=(least, 1.1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: f"{value * 100:g}%")
            axis.set_minor_formatter("")
    yield "roc", f"ROC curves of seed {seed}", figure


def _series(entries: list[dict[str, Any]]) -> Iterator[tuple[str, str, list[dict[str, Any]]]]:
    """Each grid that has a numeric axis: its name, its last such axis, and its entries."""
    for name in dict.fromkeys(entry["series"] for entry in entries):
        group = [entry for entry in entries if entry["series"] == name]
        for axis in reversed(group[0]["point"]):
            values = [entry["point"].get(axis) for entry in group]
            if all(type(value) in (int, float) for value in values) and len(set(values)) > 1:
                yield name, axis, group
                break


def _line_name(name: str, entry: dict[str, Any], axis: str) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in entry["point"].items() if key != axis)])


def _sweeps(section: Section) -> Iterator[tuple[str, str, Figure]]:
    for number, (name, axis, group) in enumerate(_series(section.experiment["attacks"]), 1):
        lines: Lines = {}
        for defense, entry in itertools.product(section.labels("defenses"), group):
            point = (entry["point"][axis], section.cells(defense, entry["label"]))
            lines.setdefault(_line_name(defense, entry, axis), []).append(point)
        yield f"attack-sweep-{number}", f"{name}, by {axis}", _sweep(section, axis, lines, _ATTACK_SWEEP)
    for number, (name, axis, group) in enumerate(_series(section.experiment["defenses"]), 1):
        lines = {}
        for entry in group:
            point = (entry["point"][axis], section.strongest(entry["label"]))
            lines.setdefault(_line_name(name, entry, axis), []).append(point)
        title = f"{name}, by {axis}, under the strongest attack"
        yield f"defense-sweep-{number}", title, _sweep(section, axis, lines, _DEFENSE_SWEEP)


def _sweep(section: Section, axis: str, lines: Lines, columns: list[str]) -> Figure:
    every = [cells for points in lines.values() for _, cells in points]
    shown = [
        name for name in columns if name == "auc" or any(not math.isnan(mean_of(c, name)) for c in every)
    ]
    styles = [
        {"color": _colour(index), "marker": _MARKERS[index % 12], "ms": 4} for index in range(len(lines))
    ]
    legend = {name: Line2D([], [], **style) for name, style in zip(lines, styles, strict=True)}
    figure, panels = _canvas(len(shown), legend)
    for axes, column in zip(panels, shown, strict=True):
        for points, style in zip(lines.values(), styles, strict=True):
            points = sorted(points, key=lambda point: point[0])
            axes.plot(
                [value for value, _ in points], [mean_of(cells, column) for _, cells in points], **style
            )
        axes.set(xlabel=printable(axis), ylabel=_NAMES[column] + f"\n{_CHANCE}" * (column == "auc"))
    _shade_chance(panels[0], section, across=True)
    return figure
