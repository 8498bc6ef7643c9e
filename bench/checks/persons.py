"""Whether the same persons seem to be on both sides, although nobody said whose each row is.

A person's age, height and weight recur together exactly. Strangers match as well if one of these values is
moved a little, and a person's own rows do not. Columns that follow from one another are not counted twice.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from bench.api import Array
from bench.metrics.roc import relative_ranks
from bench.records import Records

_MOST_MEMBERS = 200_000
_MOST_NON_MEMBERS = 2000
_FEWEST_PERSONS = 30
_MOST_ROWS_OF_A_PERSON = 200
_LEVELS_OF_A_MEASUREMENT = 15
_MOST_MEASUREMENTS_PAIRED = 16
_MOST_COLUMNS = 100
_PAIRS_EXTENDED = 3
_FEWEST_CATEGORIES = 3
_MOST_CATEGORIES = 10
_SHARE_MOSTLY_MATCHED = 0.8
_SHARE_OF_RANKS_MOVED = 0.03
_LEAST_EXCESS = 0.2
"""The share of non-members whose match must depend on each column of a fingerprint."""
_SHARE_OF_MATCHES_KEPT = 0.9
_ERROR_OF_A_DERIVED_COLUMN = 0.45
_MOST_COLUMNS_NAMED = 6
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class SharedFingerprint:
    columns: list[str]
    share: float
    """Of the non-members, who have the same values there as some member."""


@dataclass(frozen=True, eq=False)
class _Column:
    """Its values are hashed."""

    name: str
    of_members: Array
    of_non_members: Array
    of_strangers: Array
    """The non-members' values, exchanged among neighbours if it is a measurement, or else at random."""
    ranks: Array
    """Of the non-members."""
    levels: int
    is_measurement: bool


def shared_fingerprint(records: Records, members: Array, non_members: Array) -> SharedFingerprint | None:
    """Two measurements and a third column, or one and three categories. The arguments are positions."""
    if len(non_members) < _FEWEST_PERSONS:
        return None
    rng = np.random.default_rng(0)
    members = rng.permutation(members)[:_MOST_MEMBERS]
    non_members = rng.permutation(non_members)[:_MOST_NON_MEMBERS]
    every_column = list(_columns(records, members, non_members, rng))
    recurring = [column for column in every_column if _matches([column]).astype(bool).mean() > _LEAST_EXCESS]
    recurring.sort(key=lambda column: -column.levels)
    measurements = [column for column in recurring if column.is_measurement][:_MOST_MEASUREMENTS_PAIRED]
    for key in itertools.chain(
        _keys_of_two_measurements(measurements, recurring), _keys_of_one(measurements, recurring)
    ):
        matches = _matches(key)
        is_person_sized = np.median(matches[matches > 0]) <= _MOST_ROWS_OF_A_PERSON
        has_many_persons = len(np.unique(_hashed(key, None)[matches > 0])) >= _FEWEST_PERSONS
        is_a_whole_row = len(key) == len(every_column)  # which `near_copies` reports
        if is_person_sized and has_many_persons and not is_a_whole_row:
            names = [column.name for column in every_column if column in key]
            return SharedFingerprint(names[:_MOST_COLUMNS_NAMED], float((matches > 0).mean()))
    return None


def _columns(
    records: Records, members: Array, non_members: Array, rng: np.random.Generator
) -> Iterator[_Column]:
    columns = [each for each in records.spec.schema.columns if each.kind not in ("text", "embedding")]
    for column in columns[:_MOST_COLUMNS]:
        features = records.x[:, column.start : column.stop]
        if not features.size:
            continue
        is_one_hot = column.kind == "category" and features.shape[1] > 1
        values = (
            features @ np.arange(1, features.shape[1] + 1, dtype=np.float32) if is_one_hot else features[:, 0]
        )
        own = values[non_members]
        levels = len(np.unique(own))
        is_measurement = column.kind in ("number", "date") and levels >= _LEVELS_OF_A_MEASUREMENT
        ranks = relative_ranks(own)
        moved_ranks = ranks + rng.normal(
            scale=_SHARE_OF_RANKS_MOVED if is_measurement else 100, size=len(own)
        )
        moved = np.sort(own)[np.argsort(np.argsort(moved_ranks))]
        of_members, of_non_members, of_strangers = (
            pd.util.hash_array(each + 0.0) for each in (values[members], own, moved)
        )
        name = f"column {column.name}" if column.name.isdigit() else column.name
        yield _Column(name, of_members, of_non_members, of_strangers, ranks, levels, is_measurement)


def _keys_of_two_measurements(
    measurements: Sequence[_Column], columns: Sequence[_Column]
) -> Iterator[list[_Column]]:
    pairs = sorted(itertools.combinations(measurements, 2), key=_times_as_many_as_strangers, reverse=True)
    for pair in itertools.islice(itertools.filterfalse(_has_a_derived_column, pairs), _PAIRS_EXTENDED):
        key = _extended(pair, columns)
        if key and not _have_one_source(pair, measurements) and _needs_no_derived_column(key):
            yield key


def _keys_of_one(measurements: Sequence[_Column], columns: Sequence[_Column]) -> Iterator[list[_Column]]:
    """Such as an age with a sex, a region and an insurer. Categories that spoil the matches are dropped."""
    for measurement in sorted(measurements, key=lambda column: column.levels)[:_PAIRS_EXTENDED]:
        categories = [column for column in columns if not column.is_measurement][:_MOST_CATEGORIES]
        while len(categories) >= _FEWEST_CATEGORIES and not _is_mostly_matched([measurement, *categories]):
            categories.remove(max(categories, key=partial(_matched_without, key=[measurement, *categories])))
        key = [measurement, *categories]
        if len(categories) < _FEWEST_CATEGORIES or _excess(key, measurement) < 2 * _LEAST_EXCESS:
            continue
        pinned = [column for column in categories if _excess(key, column) >= _LEAST_EXCESS]
        # A price follows from its product, and a month from its day of the year.
        independent = [column for column in pinned if not _go_together(column, measurement)]
        if len(independent) >= _FEWEST_CATEGORIES and len(independent) == len(pinned):
            yield [measurement, *pinned]


def _is_mostly_matched(key: Sequence[_Column]) -> bool:
    return bool((_matches(key) > 0).mean() > _SHARE_MOSTLY_MATCHED)


def _matched_without(column: _Column, key: Sequence[_Column]) -> int:
    return int(np.count_nonzero(_matches([each for each in key if each is not column])))


def _go_together(first: _Column, second: _Column) -> bool:
    """Whether either has hardly more values beside the other than the other has alone."""
    return len(np.unique(_hashed([first, second], None))) < 1.2 * max(first.levels, second.levels)


def _extended(pair: Sequence[_Column], columns: Sequence[_Column]) -> list[_Column]:
    """The pair, and every column that the same rows share. Empty unless the pair's own matches are exact."""
    others = [column for column in columns if column not in pair]
    excess = {column: _excess([*pair, column], column) for column in others}
    keys = (
        [*pair, third]
        for third in sorted(others, key=excess.__getitem__, reverse=True)
        if excess[third] >= _LEAST_EXCESS
    )
    key = next((key for key in keys if not _has_a_derived_column(key)), None)
    if key is None or any(_excess(key, column) < _LEAST_EXCESS for column in pair):
        return []
    least_matched = _SHARE_OF_MATCHES_KEPT * np.count_nonzero(_matches(key))
    return key + [
        column
        for column in others
        if column not in key
        and np.count_nonzero(_matches([*key, column])) >= least_matched
        and _excess([*key, column], column) >= _LEAST_EXCESS
    ]


def _has_a_derived_column(key: Sequence[_Column]) -> bool:
    """As a body mass index is beside a height and a weight."""
    return any(
        _follows_from(sources, column)
        for size in range(1, len(key))
        for sources in itertools.combinations(key, size)
        for column in key
        if column not in sources
    )


def _needs_no_derived_column(key: Sequence[_Column]) -> bool:
    """A loan's instalment follows from its amount, term and rate, which by themselves single nobody out."""
    kept = list(key)
    for column in sorted(key, key=lambda each: -each.levels):
        others = [each for each in kept if each is not column]
        if len(others) > 2 and _follows_from(others, column):
            kept = others
    return sum(column.is_measurement and _excess(kept, column) >= _LEAST_EXCESS for column in kept) >= 2


def _have_one_source(pair: Sequence[_Column], columns: Sequence[_Column]) -> bool:
    """As the week and the day of the month have in the day of the year."""
    return any(all(_follows_from([source], column) for column in pair) for source in columns)


def _follows_from(sources: Sequence[_Column], column: _Column) -> bool:
    """Whether the nearest different combination, by the sources, has nearly the same value in the column."""
    from scipy.spatial import KDTree

    combinations = np.unique(np.column_stack([each.ranks for each in (column, *sources)]), axis=0)
    if len(combinations) < _FEWEST_PERSONS:
        return True
    values = combinations[:, 0]
    points = combinations[:, 1:]
    first, second = KDTree(points).query(points, k=2)[1].T
    nearest = np.where(first == np.arange(len(points)), second, first)
    by_chance = np.abs(values - np.random.default_rng(0).permutation(values)).mean()
    return bool(np.abs(values - values[nearest]).mean() <= _ERROR_OF_A_DERIVED_COLUMN * by_chance)


def _times_as_many_as_strangers(pair: Sequence[_Column]) -> float:
    of_strangers = max(_matches(pair, moved=column).sum() for column in pair)
    return float(_matches(pair).sum() / (of_strangers + _FEWEST_PERSONS))


def _excess(key: Sequence[_Column], moved: _Column) -> float:
    """The share of non-members that match a member, less the share that would with one column moved."""
    return float((_matches(key) > 0).mean() - (_matches(key, moved) > 0).mean())


def _matches(key: Sequence[_Column], moved: _Column | None = None) -> Array:
    """For each non-member, how many members have the same values in these columns."""
    number, distinct = pd.factorize(_hashed(key, moved))
    of_members = pd.Index(distinct).get_indexer(pd.Index(_combined([column.of_members for column in key])))
    return np.asarray(np.bincount(of_members[of_members >= 0], minlength=len(distinct))[number])


def _hashed(key: Sequence[_Column], moved: _Column | None) -> Array:
    return _combined([column.of_strangers if column is moved else column.of_non_members for column in key])


def _combined(hashes: Sequence[Array]) -> Array:
    combined = hashes[0]
    for each in hashes[1:]:
        combined = combined * _ODD_MULTIPLIER + each
    return combined
