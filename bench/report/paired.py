"""The tables of the suite's `compare`: two defenses, on the same records."""

import math
from collections.abc import Iterator

from bench.report import notes
from bench.report.layout import LEAK, Column, Table
from bench.report.presentation import presentation_of
from bench.report.wording import MISSING
from bench.verdicts import JudgedDataset
from bench.verdicts.comparisons import ACCURACY, TPR, Comparison, Difference, comparisons

_ONE_SEED = (
    "One seed does not cover the noise of training, so no difference is tested or marked. An interval covers "
    "only the draw of records. Three seeds or more give a test."
)
_SEVERAL_SEEDS = (
    "The first lines are tested by the spread between {seeds} seeds. Their p-values are corrected by Holm's "
    f"method for all comparisons on this dataset, and {LEAK} marks one under 0.05. Intervals are not "
    "corrected."
)
_SMALLEST_P_SHOWN = 0.001


def paired_comparisons(dataset: JudgedDataset) -> Iterator[Table]:
    for comparison in comparisons(dataset):
        lines = [*comparison.tested, *comparison.by_attack]
        styles = [_style(line) for line in comparison.tested] + [".3f"] * len(comparison.by_attack)
        styled = list(zip(lines, styles, strict=True))
        columns = [
            Column("", "first", [format(line.first, style) for line, style in styled]),
            Column("", "second", [format(line.second, style) for line, style in styled]),
            Column("", "difference", [format(line.value, f"+z{style}") for line, style in styled]),
            Column("", "95% interval", [_interval(line, style) for line, style in styled]),
            Column("", "corrected p", [_p_value(line) for line in lines]),
        ]
        names = [line.figure for line in comparison.tested]
        names += [f"AUC of {line.figure}" for line in comparison.by_attack]
        title = f"{comparison.first} against {comparison.second}"
        below = [_method(comparison), *notes.coverage(dataset)]
        yield Table(title, presentation_of(dataset).caption(), names, columns, below, "figure")


def _style(line: Difference) -> str:
    return ".1%" if line.figure in (ACCURACY, TPR) else ".3f"


def _method(comparison: Comparison) -> str:
    seeds = max(line.seeds for line in comparison.tested)
    return _ONE_SEED if seeds == 1 else _SEVERAL_SEEDS.format(seeds=seeds)


def _interval(line: Difference, style: str) -> str:
    if math.isnan(line.half_width):
        return MISSING
    return f"{line.value - line.half_width:+z{style}} to {line.value + line.half_width:+z{style}}"


def _p_value(line: Difference) -> str:
    if math.isnan(line.corrected_p):
        return MISSING
    text = f"{line.corrected_p:.3f}" if line.corrected_p >= _SMALLEST_P_SHOWN else f"<{_SMALLEST_P_SHOWN}"
    return f"{text}{LEAK if line.is_significant else ' '}"
