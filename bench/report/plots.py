"""A run's plots: each cost against AUC, ROC curves, and a sweep along every numeric grid."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench import metrics
from bench.report import notes
from bench.report.curves import LEAST_RATE, curve
from bench.report.layout import printable
from bench.report.trade_off import trade_off
from bench.results.section import Section, mean_of
from bench.verdicts import Judged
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


def plots(section: Judged, number: int) -> list[Plot]:
    found = []
    with _styled():
        is_audit = section.has("non_members")  # one model has no trade-off to show
        if section.trade_offs and (not is_audit or len(section.trade_offs) > 1):
            name = f"{number}-{'frontier' if section.shows_frontier else 'trade-off'}"
            found.append(
                Plot(name, "Accuracy against leakage", trade_off(section, 8), trade_off(section, 3.6))
            )
        if section.has("auc"):
            for name, title, figure in itertools.chain(
                () if is_audit else _against_auc(section), _roc_curves(section), _sweeps(section)
            ):
                figure.suptitle(f"{printable(title)}\n{printable(notes.caption(section))}", fontsize=9)
                found.append(Plot(f"{number}-{name}", title, figure))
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
    sizes, seeds = section.results["members"].dropna().astype(int).unique(), len(section.experiment["seeds"])
    band, *wider = sorted(metrics.chance_auc(each, len(section.labels("attacks")), seeds) for each in sizes)
    (axes.axhspan if across else axes.axvspan)(0.5 - band, 0.5 + band, color="0.92", zorder=0)
    for side, subset_band in itertools.product((-1, 1), wider):
        (axes.axhline if across else axes.axvline)(0.5 + side * subset_band, color="0.7", ls="--", lw=0.7)


def _against_auc(section: Section) -> Iterator[tuple[str, str, Figure]]:
    defenses, attacks = section.labels("defenses"), section.experiment["attacks"]
    markers = dict(zip(dict.fromkeys(attack["series"] for attack in attacks), itertools.cycle(_MARKERS)))
    legend = {name: Line2D([], [], color=_colour(index), lw=6) for index, name in enumerate(defenses)}
    legend |= {f"{name} ": Line2D([], [], color="0.3", marker=mark, ls="") for name, mark in markers.items()}
    families: dict[str, list[dict[str, Any]]] = {}
    for attack in attacks:
        seen = "probabilities" if "probs" in attack["needs"] else "labels only"
        families.setdefault("weights" if "weights" in attack["needs"] else seen, []).append(attack)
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


def _roc_curves(section: Judged) -> Iterator[tuple[str, str, Figure]]:
    curves = {
        f"{defense}, by {best.attack}": points
        for defense, verdict in section.verdicts.items()
        if (best := verdict.strongest) and (points := curve(section, defense, best))
    }
    if not curves:
        return
    legend = {name: Line2D([], [], color=_colour(index)) for index, name in enumerate(curves)}
    figure, (axes,) = _canvas(1, legend | {"guessing": Line2D([], [], color="0.5", ls=":")})
    axes.plot([LEAST_RATE, 1], [LEAST_RATE, 1], color="0.5", ls=":")
    for index, points in enumerate(curves.values()):
        axes.plot(*points, color=_colour(index), lw=1.2)
    axes.set(xlabel="non-members wrongly flagged (FPR)", ylabel="members found (TPR)")
    axes.set(xscale="log", yscale="log", xlim=(LEAST_RATE, 1), ylim=(LEAST_RATE, 1.1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value * 100:g}%")
        axis.set_minor_formatter("")
    yield "roc", "ROC curve of each defense's strongest attack", figure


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


def _sweeps(section: Judged) -> Iterator[tuple[str, str, Figure]]:
    for number, (name, axis, group) in enumerate(_series(section.experiment["attacks"]), 1):
        lines: Lines = {}
        for defense, entry in itertools.product(section.labels("defenses"), group):
            point = (entry["point"][axis], section.cells(defense, entry["label"]))
            lines.setdefault(_line_name(defense, entry, axis), []).append(point)
        yield f"attack-sweep-{number}", f"{name}, by {axis}", _sweep(section, axis, lines, _ATTACK_SWEEP)
    for number, (name, axis, group) in enumerate(_series(section.experiment["defenses"]), 1):
        lines = {}
        for entry in group:
            best = highest_auc(section.comparable[entry["label"]].evidence.values())
            point = (entry["point"][axis], section.cells(entry["label"], best.attack if best else ""))
            lines.setdefault(_line_name(name, entry, axis), []).append(point)
        title = f"{name}, by {axis}, under the attack with the highest AUC"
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
