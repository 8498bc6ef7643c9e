"""The tests behind `leaks`, held to their false-alarm rate by permuting membership.

Each test asks whether membership goes with an attack's ranks: over all records, in one tail of its order,
or within a group. A test beats chance if its statistic exceeds the largest of its kind in nearly every
permutation. That allows for ties, unequal sides and attacks that agree.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from scipy import sparse
from scipy.special import rel_entr

from bench.api import Array
from bench.cores import map_in_threads
from bench.metrics.roc import relative_ranks

FALSE_ALARM_RATES = {"auc": 0.004, "tail": 0.002, "group": 0.002}
"""For each kind of test. The sum stays under 1% by enough for the error of so few permutations."""

_TAIL_SHARES = (0.003, 0.015, 0.06, 0.2)
_GROUP_TAIL_SHARES = (0.03, 0.12)
_SMALLEST_TAIL = 10
_SMALLEST_GROUP_WITH_TAILS = 100
_MOST_PERMUTATIONS = 2000
_MOST_VALUES_PERMUTED = 40_000_000
_VALUES_AT_ONCE = 4_000_000
_Z_SCORES_AT_ONCE = 1_000_000
_DRAWS_AT_ONCE = 200
_LATEST_PERMUTATIONS = LRUCache[object, list[Array]](1)  # a run's defenses share them


@dataclass(frozen=True)
class ChanceTest:
    """The result of one test."""

    attack: str
    kind: str
    """`auc`, `tail` or `group`."""
    where: str
    """`top` or `bottom` for a tail, or a group's name."""
    z: float
    """Positive where members rank higher, or are too many in the tail."""
    beats_chance: bool


@dataclass(frozen=True, eq=False)
class Statistic:
    """A weighted count of members. Equal weights count a tail's members, and centred ranks give an AUC."""

    attack: str
    kind: str
    where: str
    compared: Array
    """The records that it compares with one another."""
    weighted: Array
    """Those of them that have a weight."""
    weights: Array
    is_a_count: bool


def permutation_tests(
    ranks: Mapping[str, Array],
    member: Array,
    groups: Mapping[str, Array],
    rate_fraction: float = 1,
    strata: Array | None = None,
) -> list[ChanceTest]:
    """Every test of every attack.

    `ranks` has each attack's rank of each record, or NaN where it gave no score. `groups` has the positions
    of each group's records. These tests together get `rate_fraction` of the false-alarm rate. Membership is
    permuted only within each of the `strata`, so a difference between those never counts as a leak.
    """
    statistics = all_statistics(ranks, groups)
    if not statistics:
        return []
    z_scores = _ZScores(statistics, len(member))
    observed = z_scores.of(member[:, None].astype(np.float32))[:, 0]
    strata = np.zeros_like(member) if strata is None else strata
    place_among_strata = np.argsort(np.argsort(strata, kind="stable"), kind="stable")

    def z_scores_of(packed: Array) -> Array:
        by_stratum = np.unpackbits(packed, axis=1, count=len(member))
        return z_scores.of(by_stratum.take(place_among_strata, axis=1).T.astype(np.float32, order="C"))

    # Thousands of classes make more statistics than there are records.
    step = min(_DRAWS_AT_ONCE, max(1, _Z_SCORES_AT_ONCE // len(statistics)))
    blocks = _packed_permutations(_sizes_of(strata, member), batches_of_draws(len(member), rate_fraction))
    parts = (block[start : start + step] for block in blocks for start in range(0, len(block), step))
    return judged_by_chance(statistics, observed, map_in_threads(z_scores_of, parts), rate_fraction)


def all_statistics(ranks: Mapping[str, Array], groups: Mapping[str, Array]) -> list[Statistic]:
    return [each for attack, rank in ranks.items() for each in _statistics(attack, rank, groups)]


def judged_by_chance(
    statistics: list[Statistic], observed: Array, by_chance: Iterable[Array], rate_fraction: float
) -> list[ChanceTest]:
    """`observed` has each statistic's z, and `by_chance` has blocks of [statistics, draws] others."""
    rates = {kind: rate_fraction * rate for kind, rate in FALSE_ALARM_RATES.items()}
    kinds = np.array([statistic.kind for statistic in statistics])
    largest_by_chance: dict[str, list[float]] = {kind: [] for kind in rates}
    for z in map(np.abs, by_chance):
        for kind, largest in largest_by_chance.items():
            largest.extend(z[kinds == kind].max(axis=0, initial=0))
    bars = {kind: _exceeded_at_most(rate, largest_by_chance[kind]) for kind, rate in rates.items()}
    return [
        ChanceTest(each.attack, each.kind, each.where, float(z), bool(abs(z) > bars[each.kind]))
        for each, z in zip(statistics, observed, strict=True)
    ]


def batches_of_draws(records: int, rate_fraction: float) -> tuple[int, ...]:
    """How many random draws to make at a time. Together they can resolve the smallest false-alarm rate."""
    affordable = min(_MOST_PERMUTATIONS, _MOST_VALUES_PERMUTED // records)
    count = max(affordable, math.ceil(1 / (rate_fraction * min(FALSE_ALARM_RATES.values())))) - 1
    step = max(16, _VALUES_AT_ONCE // records)
    return tuple(min(step, count - start) for start in range(0, count, step))


def _exceeded_at_most(rate: float, by_chance: list[float]) -> float:
    """The value that one more draw exceeds at most this often. The margin keeps a tie from exceeding it."""
    allowed = math.floor(rate * (len(by_chance) + 1) + 1e-9)
    return sorted(by_chance)[-allowed] + 1e-3


def _statistics(attack: str, rank: Array, groups: Mapping[str, Array]) -> Iterator[Statistic]:
    is_scored = ~np.isnan(rank)
    scored = np.flatnonzero(is_scored)
    yield Statistic(attack, "auc", "", scored, scored, rank[scored] - rank[scored].mean(), False)
    for end, tail in _tails(rank, scored, _TAIL_SHARES):
        yield Statistic(attack, "tail", end, scored, tail, np.ones(len(tail)), True)
    for name, rows in groups.items():
        rows = rows if is_scored.all() else rows[is_scored[rows]]
        if len(rows) < 2 or np.ptp(rank[rows]) == 0:
            continue
        rank_within = relative_ranks(rank[rows])
        yield Statistic(attack, "group", name, rows, rows, rank_within - rank_within.mean(), False)
        if len(rows) >= _SMALLEST_GROUP_WITH_TAILS:
            for _, tail in _tails(rank, rows, _GROUP_TAIL_SHARES):
                yield Statistic(attack, "group", name, rows, tail, np.ones(len(tail)), True)


def _tails(rank: Array, rows: Array, shares: tuple[float, ...]) -> Iterator[tuple[str, Array]]:
    """The rows with the highest and with the lowest ranks. A tail takes all that tie with its last."""
    sizes = {min(len(rows), max(_SMALLEST_TAIL, round(share * len(rows)))) for share in shares}
    for end, order in (("top", -rank[rows]), ("bottom", rank[rows])):
        for last in np.unique(np.sort(order)[[size - 1 for size in sizes]]):
            tail = rows[order <= last]
            if len(tail) < len(rows):
                yield end, tail


class _ZScores:
    """Every statistic's z, for many memberships at once."""

    def __init__(self, statistics: list[Statistic], records: int) -> None:
        # Most statistics compare the same few sets of records, whose members are counted once.
        compared = {id(each.compared): each.compared for each in statistics}
        set_numbers = {key: number for number, key in enumerate(compared)}
        self._sets = _sparse_rows([(rows, np.ones(len(rows))) for rows in compared.values()], records)
        self._set_of = [set_numbers[id(each.compared)] for each in statistics]
        self._weights = _sparse_rows([(each.weighted, each.weights) for each in statistics], records)
        self._size = np.array([[len(each.compared)] for each in statistics], dtype=float)
        self._squared_weights = np.array([[each.weights @ each.weights] for each in statistics])
        self._is_a_count = np.array([each.is_a_count for each in statistics])

    def of(self, memberships: Array) -> Array:
        """From [records, memberships] to [statistics, memberships]."""
        total = (self._weights @ memberships).astype(float)
        members = (self._sets @ memberships)[self._set_of].astype(float)
        size = self._size
        variance = members * (size - members) / (size * np.maximum(size - 1, 1)) * self._squared_weights
        z = np.divide(total, np.sqrt(variance), out=np.zeros_like(total), where=variance > 0)
        counts = self._is_a_count
        z[counts] = _z_of_a_count(total[counts], self._squared_weights[counts], members[counts], size[counts])
        return np.asarray(z)


def _z_of_a_count(hits: Array, flagged: Array, members: Array, size: Array) -> Array:
    """The signed root of a 2×2 table's likelihood ratio. A plain z is too skewed where a side is small."""
    unflagged = size - flagged
    non_members = size - members
    table = [
        (hits, flagged, members),
        (flagged - hits, flagged, non_members),
        (members - hits, unflagged, members),
        (unflagged - members + hits, unflagged, non_members),
    ]
    deviance = 2 * sum(rel_entr(count, row * column / size) for count, row, column in table)
    return np.asarray(np.sign(hits * size - flagged * members) * np.sqrt(np.maximum(deviance, 0)))


def _sparse_rows(rows: list[tuple[Array, Array]], width: int) -> sparse.csr_array:
    """From each row's columns and values."""
    columns = np.concatenate([own for own, _ in rows], dtype=np.int32)
    values = np.concatenate([own for _, own in rows], dtype=np.float32)
    starts = np.cumsum([0, *(len(own) for own, _ in rows)], dtype=np.int32)
    return sparse.csr_array((values, columns, starts), shape=(len(rows), width))


class _Stratum(NamedTuple):
    members: int
    records: int


def _sizes_of(strata: Array, member: Array) -> tuple[_Stratum, ...]:
    inside = [strata == each for each in np.unique(strata)]
    return tuple(_Stratum(int(member[each].sum()), int(each.sum())) for each in inside)


def _packed_permutations(strata: tuple[_Stratum, ...], batches: tuple[int, ...]) -> Iterator[Array]:
    """Blocks of [permutations, records], as bits. They depend on the counts alone, so a verdict repeats.

    Other draws, however much quicker, would change the stored verdicts that lie near the edge.
    """
    if blocks := _LATEST_PERMUTATIONS.get((strata, batches)):
        yield from blocks
        return
    rng = np.random.default_rng(0)
    blocks = []
    for draws in batches:
        blocks.append(np.packbits(np.hstack([_permuted(each, draws, rng) for each in strata]), axis=1))
        yield blocks[-1]
    _LATEST_PERMUTATIONS[strata, batches] = blocks


def _permuted(stratum: _Stratum, draws: int, rng: np.random.Generator) -> Array:
    """[draws, records]. NumPy shuffles whole numbers quicker than truth values."""
    non_members = stratum.records - stratum.members
    return np.array([rng.permutation(stratum.records) >= non_members for _ in range(draws)])
