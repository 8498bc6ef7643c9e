"""Utility against leakage, with a name beside each point."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Bbox

from bench.api import Array
from bench.protocol.metric import ACCURACY
from bench.report.layout import printable
from bench.report.wording import VERDICT_WORDS, metric_name
from bench.verdicts import INCONCLUSIVE, LEAKS, LEARNED_NOTHING, NO_LEAK_FOUND
from bench.verdicts.ranking import TradeOff
from bench.verdicts.utility import Utility

_LOOKS = {
    LEAKS: ("#c0392b", "o"),
    NO_LEAK_FOUND: ("#2166ac", "s"),
    LEARNED_NOTHING: ("#777777", "X"),
    INCONCLUSIVE: ("#b7791f", "D"),
}
_CLEARANCE = 6  # in pixels
_DIRECTIONS_TRIED = 24


def trade_off(
    points: Mapping[str, TradeOff],
    utility: Utility,
    kinds: Mapping[str, str],
    front: Sequence[str],
    width: float,
    spreads: Mapping[str, TradeOff],
) -> Figure:
    """`points` and `kinds` give each row's figures and verdict, and `spreads` any error bars.

    `utility` is any one row's, and names the axis. A line joins the rows of the `front`.
    """
    height = max(4.6, 1.5 + 1.5 * len(points) / width)
    figure = Figure(figsize=(width, height), layout="constrained", dpi=100)
    axes = figure.add_subplot()
    for defense, point in points.items():
        colour, marker = _LOOKS[kinds[defense]]
        axes.plot(*point, marker=marker, color=colour, ms=5)
        if spread := spreads.get(defense):
            axes.errorbar(*point, xerr=spread.auc, yerr=spread.utility, fmt="none", color=colour, lw=0.8)
    legend = {
        VERDICT_WORDS[kind].lower(): Line2D([], [], color=colour, marker=marker, ls="")
        for kind, (colour, marker) in _LOOKS.items()
        if kind in kinds.values()
    }
    if corners := sorted(points[defense] for defense in front if defense in points):
        (legend["Pareto front"],) = axes.step(
            *zip(*corners, strict=True), where="post", color="0.75", lw=1, zorder=0
        )
    if spreads:
        legend["± standard deviation"] = Line2D([], [], color="0.4", marker="+", ms=10, ls="")
    figure.legend(
        legend.values(), legend, loc="outside upper center", frameon=False, ncols=4 if width > 5 else 2
    )
    ends = [point.auc + (spreads[name].auc if name in spreads else 0) for name, point in points.items()]
    reach = max(0.1, max(ends) - 0.5)
    axes.set(xlim=(0.5 - 0.04 * reach, 0.5 + 1.12 * reach), ylabel=printable(f"test {metric_name(utility)}"))
    axes.set_xlabel("leakage: the highest AUC (0.5 is guessing)")
    axes.margins(y=0.12)
    if utility.metric == ACCURACY:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_points(
        figure, axes, {textwrap.fill(printable(name), int(6 * width)): xy for name, xy in points.items()}
    )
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
        key=lambda turn: round(abs(math.sin(turn)), 3),
    )
    for gap in range(_CLEARANCE, int(max(room.size)), _CLEARANCE + 2):
        for turn in turns:
            direction = np.array([math.cos(turn), math.sin(turn)])
            centre = spot + direction / np.abs(direction).max() * (size / 2 + gap)
            low = centre - size / 2
            high = centre + size / 2
            if (low >= room.min).all() and (high <= room.max).all():
                yield Bbox([low, high]), gap
