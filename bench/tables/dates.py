"""Cells as dates."""

import math
import re
from dataclasses import replace
from datetime import date
from typing import Any, Literal

import numpy as np
import pandas as pd

from bench.api import Array
from bench.tables.cells import Levels, Notation

_DAY_ZERO = pd.Timestamp("1899-12-30", tz="UTC")  # a spreadsheet's, so that its serial numbers agree
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TIME = r"([ t]\d\d?:\d\d.*)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}"
_YEAR_LAST = rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}|\d\d){_TIME}"
_SPELLED = rf"(\d\d?[ -]({_MONTHS})[a-z]*|({_MONTHS})[a-z]* \d\d?),?[ -]\d{{4}}{_TIME}"
DATE = re.compile(f"{_YEAR_FIRST}|{_YEAR_LAST}|{_SPELLED}")
UNAMBIGUOUS_DATE = re.compile(f"{_YEAR_FIRST}|{_SPELLED}")
_SHORT_YEAR = re.compile(r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)(?!\d)")
_DAY_AND_MONTH = re.compile(r"^(\d\d?)([-/.])(\d\d?)([-/.])")
_SECONDS_IN_A_DAY = 86_400
_DOTTED = re.compile(r"\d+\.\d+\.\d+")
_DAY = r"(0[1-9]|[12]\d|3[01])"
_MONTH = r"(0[1-9]|1[0-2])"
_DOTTED_DATE = re.compile(rf"\d\d?\.\d\d?\.(19|20)\d\d|{_DAY}\.{_MONTH}\.\d\d|\d{{4}}\.{_MONTH}\.{_DAY}")
_YEARS_AHEAD = 10


def are_dates(levels: Levels) -> bool:
    """With dots, all must be written as dates are. Versions, such as 1.13.10, are not."""
    names = levels.names[:200]
    are_versions = any(_DOTTED.fullmatch(name) and not _DOTTED_DATE.fullmatch(name) for name in names)
    return not are_versions and 2 * sum(bool(DATE.fullmatch(name)) for name in names) > len(names)


def first_year(levels: Levels) -> int | None:
    """The first of the hundred years that two digits stand for. None if every year has four."""
    matches = {level: _SHORT_YEAR.match(name) for level, name in enumerate(levels.names)}
    this_year = date.today().year
    years_ago = {level: (this_year - int(match[2])) % 100 for level, match in matches.items() if match}
    if not years_ago:
        return None
    oldest = max(years_ago, key=years_ago.__getitem__)
    if years_ago[oldest] < 50:
        return this_year - 49  # which leaves room for the dates of later rows
    if years_ago[oldest] >= 100 - _YEARS_AHEAD and not any(25 < ago < 75 for ago in years_ago.values()):
        raise levels.error(
            oldest, "which may be in the coming years or a century before. Write years in full"
        )
    return this_year - 99


def date_order(levels: Levels, notation: Notation) -> Literal["day-first", "month-first"] | None:
    """Whether the day or the month comes first. None if that is not set and no date has its year last."""
    matches = {}
    for level, name in enumerate(levels.names):
        match = re.fullmatch(_YEAR_LAST, name)
        if match:
            matches[level] = match
    if notation.dates or not matches:
        return notation.dates
    first_is_day = any(int(match[1]) > 12 for match in matches.values())
    second_is_day = any(int(match[2]) > 12 for match in matches.values())
    if first_is_day == second_is_day:
        raise levels.error(min(matches), "which may have the day or the month first", "Set `dates`")
    return "day-first" if first_is_day else "month-first"


def as_days(column: "pd.Series[Any]", notation: Notation) -> Array:
    """Each row's date as a spreadsheet's number of days, or NaN where the cell is missing."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return _days(pd.to_datetime(column, utc=True))
    levels = Levels.of(column, notation)
    days = level_days(levels, replace(notation, dates=date_order(levels, notation)))
    if np.isnan(days).any():
        raise levels.error(int(np.isnan(days).argmax()), "which is not a date")
    return levels.spread(days)


def level_days(levels: Levels, notation: Notation) -> Array:
    """NaN for a level that is no date. Each is read alone, since pandas lets one zone move the next date."""
    return np.array([_day(name, notation) for name in levels.names], dtype=float)


def _day(text: str, notation: Notation) -> float:
    if start := notation.first_year:
        text = _SHORT_YEAR.sub(lambda match: f"{match[1]}{start + (int(match[2]) - start) % 100}", text)
    if notation.dates == "day-first":
        text = _DAY_AND_MONTH.sub(r"\3\2\1\4", text)
    try:
        return (pd.Timestamp(text.upper()).timestamp() - _DAY_ZERO.timestamp()) / _SECONDS_IN_A_DAY
    except (ValueError, OverflowError):
        return math.nan


def _days(moments: "pd.Series[Any]") -> Array:
    """Counted in nanoseconds, a span of 300 years would overflow."""
    return np.asarray(
        (moments.dt.as_unit("us") - _DAY_ZERO.as_unit("us")) / pd.Timedelta(days=1).as_unit("us"), dtype=float
    )
