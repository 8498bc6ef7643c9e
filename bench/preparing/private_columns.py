"""The encoding of a private table's columns, from their declared types and from noisy counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bench.api import Array
from bench.preparing.noisy_counts import NoisyCounts
from bench.preparing.private_cells import KINDS_VOTED_ON, NOTATION, numbers_of, votes
from bench.tables.cells import Levels
from bench.tables.encoding import MOST_LEVELS, ColumnEncoding, Kind

Series: TypeAlias = "pd.Series[Any]"

_HISTOGRAM = 1
_MEAN = 0.25
"""The weights of the queries."""
_SCALES = _HISTOGRAM + 2 * _MEAN
_BASE = 4
_SPREADS_KEPT = 20
_RANGE_OF_A_RARE_FLAG = 4
_SPREAD_PER_DEVIATION = 1.25  # of a normal distribution, over its mean absolute deviation
_UNITS_FOR_OWN_SCALES = 2


@dataclass(frozen=True, eq=False)
class PrivateTable:
    """One row of each record or person."""

    frame: pd.DataFrame
    kinds: Mapping[str, Kind]
    """Those that were declared, and after `with_every_kind` all."""
    is_scaled: bool
    has_own_scales: bool = True
    """Otherwise its columns of numbers are too many for its rows, and share one scale."""

    @property
    def undeclared(self) -> list[str]:
        return [name for name in self.frame.columns if name not in self.kinds]

    @property
    def weight(self) -> float:
        """Of all the queries that `columns` may ask. It depends on the `kinds` alone."""
        scales = _SCALES if self.is_scaled and self.has_own_scales else 0
        weights = {"number": scales, "date": scales, "category": _HISTOGRAM, None: max(_HISTOGRAM, scales)}
        of_the_columns = sum(weights.get(self.kinds.get(name), 0) for name in self.frame.columns)
        return of_the_columns + (_HISTOGRAM if self._numbers else 0)

    def with_every_kind(self, counts: NoisyCounts) -> "PrivateTable":
        """Each undeclared column asks one query of weight 1."""
        voted = {
            name: KINDS_VOTED_ON[counts.commonest(votes(self.frame[name]), len(KINDS_VOTED_ON), 1)]
            for name in self.undeclared
        }
        return replace(self, kinds={**self.kinds, **voted})

    def lacks_rows_for_own_scales(self, counts: NoisyCounts) -> bool:
        return bool(self._numbers) and _UNITS_FOR_OWN_SCALES * counts.threshold(_HISTOGRAM) > counts.units

    def columns(self, counts: NoisyCounts, rng: np.random.Generator) -> list[ColumnEncoding]:
        shared_top = self._shared_top(counts, rng)
        found = [self._column(str(name), counts, shared_top) for name in self.frame.columns]
        if [column.kind for column in found] == ["left-out"]:
            return [ColumnEncoding(found[0].name, "text")]
        return found

    @property
    def _numbers(self) -> list[str]:
        return [name for name in self.frame.columns if self.is_scaled and self.kinds.get(name) == "number"]

    def _shared_top(self, counts: NoisyCounts, rng: np.random.Generator) -> float | None:
        """The size of the table's numbers as a whole, from one cell of each row."""
        if not self._numbers:
            return None
        values = np.column_stack(
            [numbers_of(self.frame[name], ColumnEncoding(name, "number")) for name in self._numbers]
        )
        one_each = values[np.arange(len(values)), rng.integers(values.shape[1], size=len(values))]
        return _top(counts.frequent(_magnitudes(one_each), _HISTOGRAM))

    def _column(self, name: str, counts: NoisyCounts, shared_top: float | None) -> ColumnEncoding:
        values = self.frame[name]
        kind = self.kinds[name]
        if kind in ("text", "boolean"):
            return ColumnEncoding(name, kind)
        if kind == "category":
            return _category(name, values, counts)
        column = ColumnEncoding(name, kind, dates="month-first" if kind == "date" else None)
        if not self.is_scaled:
            return column
        if not self.has_own_scales:
            return _with_scale(column, 0, (shared_top or _BASE) / _BASE)
        return _number(column, numbers_of(values, column), counts, shared_top)


def _category(name: str, values: Series, counts: NoisyCounts) -> ColumnEncoding:
    levels = Levels.of(values, NOTATION)
    spelled = np.array([*levels.names, ""], dtype=object)[levels.codes]
    kept = [str(level) for level in counts.frequent(spelled, _HISTOGRAM)][:MOST_LEVELS]
    if not kept:
        return ColumnEncoding(name, "left-out", left_out_because="having no value common enough to release")
    return ColumnEncoding(name, "category", sorted(kept))


def _number(
    column: ColumnEncoding, values: Array, counts: NoisyCounts, shared_top: float | None
) -> ColumnEncoding:
    magnitudes = counts.frequent(_magnitudes(values), _HISTOGRAM)
    column = replace(column, marks_missing="missing" in magnitudes)
    top = _top(magnitudes)
    if top is None and magnitudes:  # nearly all are 0 or missing
        return replace(column, low=-_RANGE_OF_A_RARE_FLAG, high=_RANGE_OF_A_RARE_FLAG)
    if top is None:
        return _with_scale(column, 0, (shared_top or _BASE) / _BASE)
    present = values[~np.isnan(values)]
    share_present = max(0.1, 1 - magnitudes.get("missing", 0) / counts.units)
    mean = counts.mean(present, top, _MEAN)
    centre = float(np.clip(mean.value / share_present, -top, top)) if abs(mean.value) > 2 * mean.noise else 0
    deviation = counts.mean(np.abs(present - centre), top, _MEAN)
    spread = _SPREAD_PER_DEVIATION * max(deviation.value, deviation.noise) / share_present
    return _with_scale(column, centre, spread)


def _with_scale(column: ColumnEncoding, centre: float, spread: float) -> ColumnEncoding:
    reach = _SPREADS_KEPT * spread
    return replace(column, fill=centre, centre=centre, spread=spread, low=centre - reach, high=centre + reach)


def _magnitudes(values: Array) -> Array:
    """For each value, the least power of `_BASE` that is not below its size; or `zero`, or `missing`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        powers = np.ceil(np.log2(np.abs(values)) / np.log2(_BASE)).clip(-60, 60)
    magnitudes = np.nan_to_num(powers).astype(int).astype(object)
    magnitudes[values == 0] = "zero"
    magnitudes[np.isnan(values)] = "missing"
    return np.asarray(magnitudes)


def _top(magnitudes: dict[Any, float]) -> float | None:
    """The upper end of the largest magnitude that many values have."""
    return max((float(_BASE) ** power for power in magnitudes if isinstance(power, int)), default=None)
