"""Each defense's utility against the members that are found, as a curve through its settings."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from bench.api import Array
from bench.metrics.intervals import Interval
from bench.report.layout import printable
from bench.report.limit_plot import LEAST_TPR_DRAWN, against_the_limit
from bench.verdicts import JudgedDataset
from bench.verdicts.comparisons import SeedFigures, spread
from bench.verdicts.matched import by_series

_CLEARANCE = 6  # in pixels
_DIRECTIONS_TRIED = 24


@dataclass(frozen=True)
class Point:
    tpr: Interval
    metric_value: float
    spread: float = 0
    """Of the metric, between seeds."""
    is_only_screened: bool = False

    @property
    def position(self) -> tuple[float, float]:
        return max(self.tpr.value, LEAST_TPR_DRAWN), self.metric_value


def curves_of(dataset: JudgedDataset) -> dict[str, list[Point]]:
    """The least useful come first. A row has no point if an attack failed, which may be the strongest."""
    curves: dict[str, dict[str, Point | None]] = {}
    for each in dataset.experiment.screened:
        point = None
        if each.tpr and each.metric_value is not None:
            point = Point(each.tpr, each.metric_value, is_only_screened=True)
        curves.setdefault(each.series, {})[each.label] = point
    for series, entries in by_series(dataset).items():
        for entry in entries:
            verdict = dataset.verdicts[entry.label]
            between_seeds = float(np.nan_to_num(spread(SeedFigures.of(dataset, verdict).utility)))
            is_measured = verdict.tpr.is_known and not (
                math.isnan(verdict.utility.value) or verdict.failed_attacks
            )
            point = Point(verdict.tpr, verdict.utility.value, between_seeds) if is_measured else None
            curves.setdefault(series, {})[entry.label] = point
    drawn = {
        series: sorted(filter(None, points.values()), key=lambda each: each.metric_value)
        for series, points in curves.items()
    }
    return {series: points for series, points in drawn.items() if points}


def colour(index: int) -> Any:
    return matplotlib.colormaps["tab20"](2 * (index % 10) + index // 10 % 2)


def trade_off(dataset: JudgedDataset, curves: dict[str, list[Point]], width: float) -> Figure:
    utility = next(iter(dataset.verdicts.values())).utility
    height = max(4.6, 1.5 + 1.5 * len(curves) / width)
    figure, axes = against_the_limit(dataset.experiment.limit, utility, width, height)
    for index, points in enumerate(curves.values()):
        axes.plot(*zip(*(point.position for point in points), strict=True), color=colour(index), lw=1.2)
        for point in points:
            tpr, metric_value = point.position
            reaches = np.clip([[tpr - max(point.tpr.low, LEAST_TPR_DRAWN)], [point.tpr.high - tpr]], 0, None)
            fill = "white" if point.is_only_screened else colour(index)
            look = {"color": colour(index), "mfc": fill, "marker": "o", "ms": 5, "lw": 0.7}
            axes.errorbar(tpr, metric_value, xerr=reaches, yerr=point.spread or None, **look)
    if dataset.experiment.screened:
        axes.plot([], [], "o", color="0.4", mfc="white", label="only screened, which finds fewer")
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside upper center", frameon=False, ncols=2 if width > 5 else 1)
    ends = {
        textwrap.fill(printable(series), int(6 * width)): points[-1].position
        for series, points in curves.items()
    }
    _name_points(figure, axes, ends)
    return figure


def _name_points(figure: Figure, axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Each name takes the nearest free spot, and a line joins it to its point if that is not adjacent."""
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    spots = axes.transData.transform(list(points.values()))
    room = axes.get_window_extent()
    taken = [Bbox([spot - _CLEARANCE + 1, spot + _CLEARANCE - 1]) for spot in spots]
    crowding = (np.linalg.norm(spots[:, None] - spots, axis=2) < 60).sum(axis=1)
    for index in np.argsort(-crowding, kind="stable"):
        name = list(points)[index]
        spot = spots[index]
        text = axes.text(0, 0, name, fontsize=8.5, ha="center", va="center")
        boxes = _boxes_around(spot, np.add(text.get_window_extent(renderer).size, 2), room)
        box, gap = next(
            ((box, gap) for box, gap in boxes if not box.count_overlaps(taken)), (taken[index], 0)
        )
        taken.append(box)
        text.set_position(tuple(axes.transData.inverted().transform(box.get_points().mean(axis=0))))
        if gap > _CLEARANCE:
            ends = np.array([spot, spot.clip(box.min, box.max)])
            line = axes.transData.inverted().transform(ends).T
            axes.plot(*line, color="0.6", lw=0.6, zorder=1, scalex=False, scaley=False)
            along = np.linspace(ends[0], ends[1], math.ceil(gap / _CLEARANCE) + 1)
            taken += [Bbox([point - 1, point + 1]) for point in along]


def _boxes_around(spot: Array, size: Array, room: Bbox) -> Iterator[tuple[Bbox, int]]:
    turns = sorted(
        np.arange(_DIRECTIONS_TRIED) * 2 * np.pi / _DIRECTIONS_TRIED,
        key=lambda turn: -round(math.sin(turn), 3),  # above first, since error bars run across
    )
    for gap in range(_CLEARANCE, int(max(room.size)), _CLEARANCE + 2):
        for turn in turns:
            direction = np.array([math.cos(turn), math.sin(turn)])
            centre = spot + direction / np.abs(direction).max() * (size / 2 + gap)
            low = centre - size / 2
            high = centre + size / 2
            if (low >= room.min).all() and (high <= room.max).all():
                yield Bbox([low, high]), gap
