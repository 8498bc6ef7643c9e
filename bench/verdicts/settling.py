"""How many more records or models would narrow an interval until it lies on one side of a limit."""

import math
from dataclasses import dataclass

from bench.metrics.intervals import Interval
from bench.results.manifest import PanelFigures

_NEAR_THE_LIMIT = 0.1
_MOST_MODELS = 1000


@dataclass(frozen=True)
class Needed:
    """At most one is set. None is if the figure lies too near the limit for any number to settle it."""

    records: int = 0
    models: int = 0
    the_other_records: bool = False
    """Those that the audit had, and the attack did not score."""


def records_needed(tpr: Interval, limit: float, records: int) -> Needed:
    """An interval narrows with the square root of the number of records."""
    narrowing = _narrowing(tpr, limit)
    return Needed(records=_rounded_up(records / narrowing**2)) if narrowing < 1 else Needed()


def models_needed(figures: PanelFigures, limit: float, models: int, records: int) -> Needed:
    """Or else the records, where no number of models would do."""
    width = figures.tpr.high - figures.tpr.low
    room = (_narrowing(figures.tpr, limit) * width) ** 2 - figures.least_width**2
    removable = width**2 - figures.least_width**2
    if room > 0 and models * removable / room <= _MOST_MODELS:
        return Needed(models=10 * math.ceil(max(models + 1, models * removable / room) / 10))
    return records_needed(figures.tpr, limit, records)


def _narrowing(tpr: Interval, limit: float) -> float:
    """The share of its width that the interval may keep."""
    end = tpr.high if tpr.value <= limit else tpr.low
    # A figure that is this rough lies on the limit only by luck.
    distance = max(abs(limit - tpr.value), _NEAR_THE_LIMIT * limit, 1e-4)
    return min(1, distance / max(abs(end - tpr.value), 1e-9))


def _rounded_up(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(0, math.floor(math.log10(count)) - 1)
    return int(unit * math.ceil(count / unit))
