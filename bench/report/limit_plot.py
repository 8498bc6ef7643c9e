"""Utility against the members that are found, with the limit drawn in."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bench.metrics.columns import GATE_FPR
from bench.protocol.metric import ACCURACY
from bench.report.layout import printable
from bench.report.repairs import AS_AUDITED, STANDINGS, ShownRepair
from bench.report.wording import metric_name
from bench.verdicts.utility import Utility

LEAST_TPR_DRAWN = GATE_FPR / 2
_TICKS = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
_LOOKS = {
    STANDINGS["over"]: {"color": "0.55", "marker": "o"},
    STANDINGS["holds-records"]: {"color": "0.55", "marker": "v"},
    STANDINGS["passed-over"]: {"color": "#b7791f", "marker": "o"},
    STANDINGS["refuted"]: {"color": "#b7791f", "marker": "X"},
    STANDINGS["within"]: {"color": "#2166ac", "marker": "o"},
    AS_AUDITED: {"color": "#c0392b", "marker": "s", "ms": 7},
    STANDINGS["chosen"]: {"color": "#1a7f37", "marker": "*", "ms": 14},
}


def candidates_of_a_repair(repair: ShownRepair, width: float) -> Figure:
    """A line leads from each TPR to the figure that was held to the limit."""
    figure, axes = against_the_limit(repair.facts.max_tpr, repair.utility, width)
    for name, look in _LOOKS.items():
        points = [
            (max(each.tpr, LEAST_TPR_DRAWN), each.metric_value, max(0, each.tpr_high - each.tpr))
            for each in repair.facts.candidates
            if each.tpr is not None and each.tpr_high is not None and each.metric_value is not None
            if name == (STANDINGS[each.standing] if each.change else AS_AUDITED)
        ]
        if points:
            tprs, metrics, margins = zip(*points, strict=True)
            axes.errorbar(tprs, metrics, xerr=[[0] * len(points), margins], ls="", lw=0.8, label=name, **look)  # type: ignore[arg-type]
    figure.legend(loc="outside upper center", frameon=False, ncols=4 if width > 5 else 2)
    return figure


def against_the_limit(
    max_tpr: float | None, utility: Utility, width: float, height: float = 4.2
) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained", dpi=100)
    axes = figure.add_subplot()
    if max_tpr is not None:
        label = f"limit of {max_tpr * 100:g}%"
        axes.axvline(max(max_tpr, LEAST_TPR_DRAWN), color="0.2", ls="--", lw=1, label=label)
    axes.set(xscale="log", xlim=(0.8 * LEAST_TPR_DRAWN, 1.1), ylabel=printable(metric_name(utility)))
    axes.set_xlabel("members found at 1% FPR (guessing finds 1%)")
    axes.set_xticks(_TICKS, [f"{tick * 100:g}%" for tick in _TICKS])
    axes.xaxis.set_minor_formatter("")
    axes.margins(y=0.12)
    if utility.metric == ACCURACY:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if utility.is_error:  # so that the best are always at the top
        axes.invert_yaxis()
    return figure, axes
