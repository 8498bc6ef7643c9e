"""The one family of tests behind `leaks`, held to its level by permuting membership.

Each test asks whether membership goes with rank: among all records, at either end of an attack's order,
or within a group. A permutation keeps ties, unequal sides and the agreement of attacks as they are.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from bench.api import Array
from bench.metrics import LEVEL

LEVELS = {"auc": LEVEL / 2, "end": LEVEL / 4, "group": LEVEL / 4}
_ENDS = (0.003, 0.015, 0.06, 0.2)  # shares of the records
_SMALLEST_END = 10
_MOST_DRAWS, _FEWEST_DRAWS, _VALUES_DRAWN = 1999, 399, 40_000_000
_VALUES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Finding:
    attack: str
    kind: str
    where: str
    """`top` or `bottom` for an end, or a group's name."""
    z: float
    """Positive where members rank higher, or are too many at that end."""
    beats_chance: bool


@dataclass(frozen=True, eq=False)
class _Test:
    attack: str
    kind: str
    where: str
    among: Array
    """The records that it compares."""
    weighted: Array
    weights: Array


def family(ranks: Mapping[str, Array], member: Array, groups: Mapping[str, Array]) -> list[Finding]:
    """`ranks` has each attack's, with NaN for a record that it did not score. `groups` has positions."""
    tests = [test for attack, rank in ranks.items() for test in _tests(attack, rank, groups)]
    if not tests:
        return []
    statistics = _Statistics(tests, len(member))
    seen = statistics.of(member[:, None].astype(np.float32))[:, 0]
    kinds = np.array([test.kind for test in tests])
    # The largest of each kind, in each permutation.
    by_chance = np.hstack(
        [
            [np.abs(z[kinds == kind]).max(axis=0, initial=0) for kind in LEVELS]
            for z in map(statistics.of, _permutations(member))
        ]
    )
    bars = {
        kind: np.sort(largest)[-math.floor(level * (len(largest) + 1))] + 1e-3
        for (kind, level), largest in zip(LEVELS.items(), by_chance, strict=True)
    }
    return [
        Finding(test.attack, test.kind, test.where, float(z), bool(abs(z) > bars[test.kind]))
        for test, z in zip(tests, seen, strict=True)
    ]


def _tests(attack: str, rank: Array, groups: Mapping[str, Array]) -> Iterator[_Test]:
    scored = np.flatnonzero(~np.isnan(rank))
    yield _Test(attack, "auc", "", scored, scored, rank[scored] - rank[scored].mean())
    for where, order in (("top", -rank[scored]), ("bottom", rank[scored])):
        sizes = {min(len(scored), max(_SMALLEST_END, round(share * len(scored)))) for share in _ENDS}
        for last in np.unique(np.sort(order)[[size - 1 for size in sizes]]):
            if len(end := scored[order <= last]) < len(scored):
                yield _Test(attack, "end", where, scored, end, np.ones(len(end)))
    for name, rows in groups.items():
        rows = rows if len(scored) == len(rank) else rows[~np.isnan(rank[rows])]
        if len(rows) > 1 and np.ptp(rank[rows]):
            within = ranked(rank[rows])
            yield _Test(attack, "group", name, rows, rows, within - within.mean())


def ranked(score: Array) -> Array:
    """Each score's place in 0..1. Ties share theirs."""
    _, level, counts = np.unique(score, return_inverse=True, return_counts=True)
    return np.asarray(((counts.cumsum() - counts / 2) / len(score))[level])


class _Statistics:
    """Every test's z, for many memberships at once."""

    def __init__(self, tests: list[_Test], records: int) -> None:
        sets = {id(test.among): test.among for test in tests}
        places = {key: place for place, key in enumerate(sets)}
        self._sets = _matrix([(rows, np.ones(len(rows))) for rows in sets.values()], records)
        self._set_of = [places[id(test.among)] for test in tests]
        self._weights = _matrix([(test.weighted, test.weights) for test in tests], records)
        self._size = np.array([[len(test.among)] for test in tests], dtype=float)
        self._squares = np.array([[test.weights @ test.weights] for test in tests])
        self._is_end = np.array([test.kind == "end" for test in tests])

    def of(self, members: Array) -> Array:
        total, inside = (
            (self._weights @ members).astype(float),
            (self._sets @ members)[self._set_of].astype(float),
        )
        size, end = self._size, self._is_end
        variance = inside * (size - inside) / (size * np.maximum(size - 1, 1)) * self._squares
        z = np.divide(total, np.sqrt(variance), out=np.zeros_like(total), where=variance > 0)
        z[end] = _signed_root(total[end], self._squares[end], inside[end], size[end])
        return np.asarray(z)


def _signed_root(hits: Array, flagged: Array, members: Array, size: Array) -> Array:
    """Of a 2×2 table's likelihood ratio. A plain z is far too skewed where one side is small."""
    cells = [
        (hits, flagged, members),
        (flagged - hits, flagged, size - members),
        (members - hits, size - flagged, members),
        (size - flagged - members + hits, size - flagged, size - members),
    ]
    deviance = 2 * sum(rel_entr(count, row * column / size) for count, row, column in cells)
    return np.asarray(np.sign(hits * size - flagged * members) * np.sqrt(np.maximum(deviance, 0)))


def _matrix(rows: list[tuple[Array, Array]], width: int) -> sparse.csr_array:
    columns, values = (np.concatenate(part) for part in zip(*rows, strict=True))
    starts = np.cumsum([0, *(len(positions) for positions, _ in rows)])
    return sparse.csr_array((values.astype(np.float32), columns, starts), shape=(len(rows), width))


def _permutations(member: Array) -> Iterator[Array]:
    """[records, draws] memberships. They depend on the counts alone, so a verdict repeats."""
    records = len(member)
    for packed in _drawn(int(member.sum()), records):
        yield np.ascontiguousarray(np.unpackbits(packed, axis=1, count=records).T, dtype=np.float32)


@lru_cache(maxsize=1)  # a run's defenses share them
def _drawn(members: int, records: int) -> list[Array]:
    rng, ordered = np.random.default_rng(0), np.arange(records) >= records - members
    draws = int(np.clip(_VALUES_DRAWN // records, _FEWEST_DRAWS, _MOST_DRAWS))
    step = max(16, _VALUES_AT_ONCE // records)
    blocks = (np.tile(ordered, (min(step, draws - start), 1)) for start in range(0, draws, step))
    return [np.packbits(rng.permuted(block, axis=1, out=block), axis=1) for block in blocks]
